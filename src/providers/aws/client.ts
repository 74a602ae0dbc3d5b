import type { SecretsManagerClientConfig } from "@aws-sdk/client-secrets-manager";
import { KeywardError } from "../../core/errors.js";
import { ProviderFailure, type ProviderFailureKind, asFailure, statusFailure } from "../failure.js";
import type { Http } from "../runtime/http.js";

interface SignedRequest {
  readonly protocol: string;
  readonly hostname: string;
  readonly port?: number;
  readonly path: string;
  readonly method: string;
  readonly headers: Record<string, string>;
  readonly body?: string | Uint8Array;
}

export type ClientConfig = Pick<SecretsManagerClientConfig, "maxAttempts" | "defaultsMode"> & {
  readonly region: string;
  readonly endpoint: string;
  readonly requestHandler: Record<string, unknown>;
};

const FAILURES: readonly (readonly [name: RegExp, kind: ProviderFailureKind, reason: string])[] = [
  [/^ResourceNotFound/, "absent", "there is no such secret or version"],
  [/^InvalidRequestException$/, "absent", "the secret is marked for deletion, or is managed by another service"],
  [/^AccessDenied|^IDPRejectedClaim/, "denied", "access was denied"],
  [/^DecryptionFailure/, "denied", "the secret's KMS key could not be used"],
  [/^(ExpiredToken|UnrecognizedClient|InvalidClientTokenId|InvalidIdentityToken)/, "rejected", "the login was refused"],
  [/^(InvalidSignature|SignatureDoesNotMatch|IncompleteSignature)/, "rejected", "the login's signature was refused"],
  [/^(Throttling|TooManyRequests|RequestLimitExceeded)/, "transient", "it is throttling requests"],
  [/^(InternalServiceError|IDPCommunicationError)/, "transient", "it had an internal error"],
];

/** `signal` is for the clients inside credential providers, which take none per call. */
export function clientConfig(http: Http, region: string, endpoint: string, signal?: AbortSignal): ClientConfig {
  const handle = async (request: SignedRequest, options?: { abortSignal?: AbortSignal }): Promise<object> => {
    const { protocol, hostname, port, path, method, headers, body } = request;
    const url = `${protocol}//${hostname}${port ? `:${port}` : ""}${path}`;
    const reply = await http.send({ url, method, headers, body, signal: options?.abortSignal ?? signal });
    return { response: { statusCode: reply.status, headers: reply.headers, body: reply.body } };
  };
  // The `auto` mode, which a variable can select, would ask the metadata service where it runs.
  return { region, endpoint, maxAttempts: 1, defaultsMode: "legacy", requestHandler: { handle } };
}

function awsFailure(error: unknown): ProviderFailure | KeywardError {
  if (error instanceof ProviderFailure || error instanceof KeywardError) return error;
  const { name, $metadata } = error as { name?: string; $metadata?: { httpStatusCode?: number } };
  const known = FAILURES.find(([pattern]) => pattern.test(name ?? ""));
  if (known) return new ProviderFailure(known[1], known[2]);
  // AWS names an absent secret. A bare 404 is a wrong address.
  if ($metadata?.httpStatusCode === 404) return new ProviderFailure("broken", "it answered with status 404");
  return $metadata?.httpStatusCode ? statusFailure($metadata.httpStatusCode) : asFailure(error);
}

export function rethrow(error: unknown): never {
  throw awsFailure(error);
}
