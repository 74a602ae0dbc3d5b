import type { SecretManagerServiceClient } from "@google-cloud/secret-manager";
import { KeywardError } from "../../core/errors.js";
import { isObject } from "../../core/json.js";
import { ProviderFailure, type ProviderFailureKind, asFailure, missingSetting } from "../failure.js";
import { type Http, type HttpReply, MAX_REPLY_BYTES, errorObject, replyFailure } from "../runtime/http.js";
import { silenceGoogle } from "./tokens.js";

export type GoogleTransport = "grpc" | "rest";

type ClientOptions = NonNullable<ConstructorParameters<typeof SecretManagerServiceClient>[0]>;

const DISABLED = new ProviderFailure("absent", "the version is disabled or destroyed", {
  hint: "Enable it, name another, or ask for `?version=latest-enabled` to step back.",
});

const GRPC_FAILURES: Readonly<Record<number, readonly [ProviderFailureKind, string]>> = {
  3: ["denied", "it refused the request as invalid"],
  4: ["transient", "it did not answer in time"],
  5: ["absent", "there is no such secret or version"],
  7: ["denied", "access was denied"],
  8: ["transient", "it is throttling requests"],
  14: ["transient", "it cannot be reached"],
  16: ["rejected", "the login was refused"],
};
const FAILED_PRECONDITION = 9;

/** The token goes with each call, as a header: the SDK drops its own whenever it is given a private authority. */
export async function openClient(
  http: Http,
  { endpoint, transport, timeout }: { endpoint: string; transport: GoogleTransport; timeout: number },
): Promise<SecretManagerServiceClient> {
  await silenceGoogle();
  const { SecretManagerServiceClient } = await import("@google-cloud/secret-manager");
  const { OAuth2Client } = await import("google-auth-library");
  const { hostname, port, protocol } = new URL(endpoint);
  const isPlain = protocol === "http:";
  const authClient = new OAuth2Client();
  // With a client and a project given, the SDK does not search for the machine's own.
  const options = {
    authClient,
    projectId: "unused",
    apiEndpoint: hostname,
    port: Number(port) || (isPlain ? 80 : 443),
  };
  const client = new SecretManagerServiceClient({
    ...options,
    ...(transport === "rest"
      ? restOptions(http, endpoint, timeout)
      : await grpcOptions(http, new URL(endpoint), options.port)),
  });
  // A start-up that fails inside a call raises an unhandled rejection.
  await client.initialize();
  return client;
}

async function grpcOptions(http: Http, url: URL, port: number): Promise<ClientOptions> {
  const { credentials } = await import("@grpc/grpc-js");
  const { connection, network } = http;
  const proxy = connection.proxy ?? network.proxyFor(url);
  const isPlain = url.protocol === "http:";
  return {
    sslCreds: isPlain
      ? credentials.createInsecure()
      : credentials.createFromSecureContext(network.secureContext(connection)),
    "grpc.service_config_disable_resolution": 1,
    "grpc.max_receive_message_length": MAX_REPLY_BYTES,
    // gRPC has proxy rules of its own, and reads only the variables in lower case.
    "grpc.enable_http_proxy": 0,
    ...(connection.servername && { "grpc.ssl_target_name_override": connection.servername }),
    ...(proxy && tunnelOptions(proxy, `${url.hostname}:${port}`)),
  };
}

/** The options that gRPC itself sets for a proxy that it finds in the variables. */
function tunnelOptions(proxy: URL, authority: string): ClientOptions {
  if (proxy.protocol !== "http:") {
    throw missingSetting("gRPC can use only an http:// proxy.", "Set the provider's `transport` to `rest`.");
  }
  return {
    apiEndpoint: proxy.hostname,
    port: Number(proxy.port) || 80,
    "grpc.http_connect_target": `dns:${authority}`,
    "grpc.default_authority": authority,
    ...(proxy.username && { "grpc.http_connect_creds": decodeURIComponent(`${proxy.username}:${proxy.password}`) }),
  };
}

function restOptions(http: Http, endpoint: string, timeout: number): ClientOptions {
  const fetch = async (url: string, { headers }: { headers: Headers }): Promise<Response> => {
    const { pathname, search } = new URL(url);
    const reply = await http.send({
      url: endpoint.replace(/\/v1$/, "") + pathname + search,
      headers: Object.fromEntries(headers),
      signal: AbortSignal.timeout(timeout),
    });
    if (reply.status !== 200) throw restFailure(reply);
    return new Response(reply.body);
  };
  const auth = { fetch, getRequestHeaders: () => Promise.resolve(new Headers()) };
  return { fallback: true, auth: auth as unknown as ClientOptions["auth"] };
}

function restFailure(reply: HttpReply): ProviderFailure {
  const { error } = errorObject(reply);
  return isObject(error) && error.status === "FAILED_PRECONDITION" ? DISABLED : replyFailure(reply);
}

export function rethrow(error: unknown): never {
  if (error instanceof ProviderFailure || error instanceof KeywardError) throw error;
  const { code } = error as { code?: unknown };
  if (typeof code !== "number") throw asFailure(error);
  if (code === FAILED_PRECONDITION) throw DISABLED;
  throw new ProviderFailure(...(GRPC_FAILURES[code] ?? ["transient", `it answered with gRPC status ${code}`]));
}
