import { generateKeyPairSync } from "node:crypto";
import { createRequire } from "node:module";
import { promisify } from "node:util";
import { Server, ServerCredentials, loadPackageDefinition, status } from "@grpc/grpc-js";
import { fromJSON } from "@grpc/proto-loader";
import { UnsecuredJWT, jwtVerify } from "jose";
import { crc32c } from "../../../src/providers/gcp/crc32c.js";
import { testCertificate } from "../tls.js";
import { FAKE_TOKEN, Versions, answer, bearerOf, startFake } from "./server.js";

const HTTP_STATUS = { UNAUTHENTICATED: 401, PERMISSION_DENIED: 403, NOT_FOUND: 404, FAILED_PRECONDITION: 400 };
type Outcome = { refusal: keyof typeof HTTP_STATUS } | { reply: any };

/** Secret Manager's state. A bare name is in the project `acme`, and names with `forbidden` are denied. */
function secretManager() {
  const secrets = new Versions<{ data: Buffer; enabled: boolean; checksum: number }>();

  function serve(token: string | undefined, path: string): Outcome {
    if (token !== FAKE_TOKEN) return { refusal: "UNAUTHENTICATED" };
    if (path.includes("forbidden")) return { refusal: "PERMISSION_DENIED" };
    if (path.endsWith("/secrets")) return { reply: { secrets: [] } };
    const [name, version] = path.split(/\/versions\/?/);
    if (!version) {
      const enabled = (secrets.get(name) ?? []).flatMap((each, index) => (each.enabled ? [index + 1] : []));
      return { reply: { versions: enabled.reverse().map((number) => ({ name: `${name}/versions/${number}` })) } };
    }
    const found = secrets.find(name, Number(version) || undefined);
    if (!found?.enabled) return { refusal: found ? "FAILED_PRECONDITION" : "NOT_FOUND" };
    const numbered = `${name}/versions/${secrets.get(name)!.indexOf(found) + 1}`;
    return {
      reply: { name: numbered, payload: { data: found.data.toString("base64"), dataCrc32c: `${found.checksum}` } },
    };
  }

  /** Gives the new version. */
  function put(name: string, value: string | Buffer, options: { enabled?: boolean; checksum?: number } = {}) {
    const data = Buffer.from(value);
    const resource = name.includes("/") ? name : `projects/acme/secrets/${name}`;
    return `${secrets.add(resource, { data, enabled: true, checksum: crc32c(data), ...options })}`;
  }
  return { serve, put };
}

let signingKey: ReturnType<typeof newSigningKey> | undefined;
const newSigningKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 });

/** Secret Manager over REST, IAM Credentials, and the OAuth token endpoint at `/token`. */
export async function startFakeGoogle() {
  const { serve, put } = secretManager();
  const server = await startFake(async (request, response) => {
    const path = decodeURIComponent(new URL(request.url, "http://google").pathname);
    if (path === "/token") {
      const granted = await grant(new URLSearchParams(request.body)).catch(() => undefined);
      return granted ?? answer(response, 400, { error: "invalid_grant" });
    }
    const outcome = serve(bearerOf(request), path.replace(/^\/v1\/|:access$/g, ""));
    if ("refusal" in outcome)
      return answer(response, HTTP_STATUS[outcome.refusal], { error: { status: outcome.refusal } });
    if (!path.endsWith(":generateAccessToken")) return outcome.reply;
    const seconds = parseInt(JSON.parse(request.body).lifetime);
    return { accessToken: "impersonated-token", expireTime: new Date(Date.now() + seconds * 1000) };
  });

  async function grant(form: URLSearchParams) {
    const assertion = form.get("assertion");
    if (form.get("refresh_token")?.includes("wrong")) return undefined;
    const claims = assertion
      ? (await jwtVerify(assertion, signingKey!.publicKey, { audience: `${server.url}/token` })).payload
      : {};
    const audience = (claims.target_audience ?? form.get("target_audience")) as string | null;
    if (!audience) return { access_token: FAKE_TOKEN, expires_in: 3600 };
    return { id_token: new UnsecuredJWT({}).setAudience(audience).setExpirationTime("1h").encode() };
  }

  return {
    ...server,
    settings: { project: "acme", endpoint: server.url, access_token: FAKE_TOKEN },
    put,
    /** A key file that this server's token endpoint accepts. */
    serviceAccountKey: () => ({
      type: "service_account",
      client_email: "reader@acme.iam.gserviceaccount.com",
      private_key: (signingKey ??= newSigningKey()).privateKey.export({ type: "pkcs8", format: "pem" }) as string,
      token_uri: `${server.url}/token`,
    }),
  };
}

/** Secret Manager over gRPC, with TLS unless `plain`. */
export async function startFakeGoogleGrpc({ plain = false } = {}) {
  const { serve, put } = secretManager();
  const requests: string[] = [];
  let failure = { code: status.OK, remaining: 0 };
  const method = (pathOf: (request: any) => string) => (call: any, done: any) => {
    requests.push(pathOf(call.request));
    if (failure.remaining-- > 0) return done({ code: failure.code, details: FAKE_TOKEN });
    const outcome = serve(call.metadata.get("authorization")[0]?.replace("Bearer ", ""), pathOf(call.request));
    return "refusal" in outcome ? done({ code: status[outcome.refusal] }) : done(null, outcome.reply);
  };

  const protos = createRequire(import.meta.url)("@google-cloud/secret-manager/build/protos/protos.json");
  const { google } = loadPackageDefinition(fromJSON(protos)) as any;
  const server = new Server();
  server.addService(google.cloud.secretmanager.v1.SecretManagerService.service, {
    accessSecretVersion: method(({ name }) => name),
    listSecretVersions: method(({ parent }) => `${parent}/versions`),
    listSecrets: method(({ parent }) => `${parent}/secrets`),
  });
  const { key, cert } = testCertificate();
  const pair = { private_key: Buffer.from(key), cert_chain: Buffer.from(cert) };
  const credentials = plain ? ServerCredentials.createInsecure() : ServerCredentials.createSsl(null, [pair]);
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", credentials);

  const stop = async () => server.forceShutdown();
  const place = plain ? { endpoint: `127.0.0.1:${port}` } : { endpoint: `localhost:${port}`, ca: cert };
  return {
    settings: { project: "acme", access_token: FAKE_TOKEN, ...place },
    requests,
    put,
    /** Answers the next `times` calls with a gRPC status. */
    fail: (code: status, times = Infinity) => void (failure = { code, remaining: times }),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
