import type { SecretsManagerClientConfig } from "@aws-sdk/client-secrets-manager";
import { KeywardError } from "../../core/errors.js";
import { ProviderFailure, type ProviderFailureKind, asFailure, statusFailure } from "../failure.js";
import type { Sender } from "../runtime/http.js";

interface SignedRequest {
  readonly protocol: string;
  readonly hostname: string;
  readonly port?: number;
  readonly path: string;
  readonly query?: Record<string, string>;
  readonly method: string;
  readonly headers: Record<string, string>;
  readonly body?: string | Uint8Array;
}

type TransportConfig = Pick<SecretsManagerClientConfig, "maxAttempts" | "defaultsMode"> & {
  readonly requestHandler: Extract<SecretsManagerClientConfig["requestHandler"], { handle: unknown }>;
};

export type ClientConfig = TransportConfig &
  Pick<SecretsManagerClientConfig, "useFipsEndpoint" | "useDualstackEndpoint"> & {
    readonly region: string;
    readonly endpoint: string;
  };

const FAILURES: readonly (readonly [name: RegExp, kind: ProviderFailureKind, reason: string])[] = [
  [/^ResourceNotFound/, "absent", "there is no such secret or version"],
  [/^InvalidRequestException$/, "absent", "the secret is marked for deletion, or is managed by another service"],
  [/^AccessDenied|^IDPRejectedClaim/, "denied", "access was denied"],
  [/^DecryptionFailure/, "denied", "the secret's KMS key could not be used"],
  [/^(ExpiredToken|UnrecognizedClient|InvalidClientTokenId|InvalidIdentityToken)/, "rejected", "the login was refused"],
  [/^(InvalidSignature|SignatureDoesNotMatch|IncompleteSignature)/, "rejected", "the login's signature was refused"],
  [/^(Throttling|TooManyRequests|RequestLimitExceeded)/, "transient", "it is throttling requests"],
  [/^(InternalServiceError|IDPCommunicationError|RequestTimeout)/, "transient", "it had an internal error"],
];

/** `signal` is for the clients inside credential providers, which take none per call. */
export function transportConfig(http: Sender, signal?: AbortSignal): TransportConfig {
  const handle = async (request: SignedRequest, options?: { abortSignal?: AbortSignal }): Promise<object> => {
    const { protocol, hostname, port, path, query, method, headers, body } = request;
    const search = new URLSearchParams(query).toString();
    const url = `${protocol}//${hostname}${port ? `:${port}` : ""}${path}${search && `?${search}`}`;
    const reply = await http.send({ url, method, headers, body, signal: options?.abortSignal ?? signal });
    return { response: { statusCode: reply.status, headers: reply.headers, body: reply.body } };
  };
  // The `auto` mode, which a variable can select, would ask the metadata service where it runs.
  return {
    maxAttempts: 1,
    defaultsMode: "legacy",
    requestHandler: { handle } as unknown as TransportConfig["requestHandler"],
  };
}

export function clientConfig(http: Sender, region: string, endpoint: string, signal?: AbortSignal): ClientConfig {
  // `endpoint` is the FIPS or dual-stack one already, and the SDK refuses an endpoint beside either switch.
  return { ...transportConfig(http, signal), region, endpoint, useFipsEndpoint: false, useDualstackEndpoint: false };
}

/** The failure for an error that AWS gave one of its known names. */
export function namedFailure(error: unknown): ProviderFailure | undefined {
  const known = FAILURES.find(([pattern]) => pattern.test((error as Error).name));
  return known && new ProviderFailure(known[1], known[2]);
}

export function rethrow(error: unknown): never {
  if (error instanceof ProviderFailure || error instanceof KeywardError) throw error;
  const known = namedFailure(error);
  if (known) throw known;
  const status = (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
  // AWS names an absent secret. A bare 404 is a wrong address.
  if (status === 404) throw new ProviderFailure("broken", "it answered with status 404");
  throw status ? statusFailure(status) : asFailure(error);
}
