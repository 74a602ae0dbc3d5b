import { hash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { KeywardError } from "../../core/errors.js";
import { signAwsRequest } from "../../core/sigv4.js";

const MAX_SKEW_MS = 5 * 60_000;
const AUTHORIZATION =
  /^AWS4-HMAC-SHA256 Credential=(?<client>[^/]+)\/\d{8}\/(?<region>[^/]+)\/secretsmanager\/aws4_request, ?SignedHeaders=(?<signed>[\w;-]+), ?Signature=(?<signature>[0-9a-f]{64})$/;
/** Without these, a captured request could be sent to another server, later, or as another operation. */
const MUST_BE_SIGNED = ["host", "x-amz-date", "x-amz-target"];
const CREDENTIALS_HINT = "Use the client's name as the access key id, and its `token` as the secret key.";

export interface SignedRequest {
  readonly incoming: IncomingMessage;
  readonly url: string;
  readonly body: Buffer;
}

/** Gives the token of the client that signed the request. Throws `unauthenticated`. */
export async function verifySignature(
  { incoming, url, body }: SignedRequest,
  tokenOf: (client: string) => string | undefined,
): Promise<string> {
  const { client, region, signed, signature } = AUTHORIZATION.exec(incoming.headers.authorization ?? "")?.groups ?? {};
  if (!client || !region || !signed || !signature)
    throw refusal("The request has no SigV4 signature for Secrets Manager.");
  const headers = Object.fromEntries(
    signed.split(";").map((name) => [name, incoming.headersDistinct[name]?.join(",") ?? ""]),
  );
  const unsigned = MUST_BE_SIGNED.find((name) => !headers[name]);
  if (unsigned) throw refusal(`The signature does not cover \`${unsigned}\`.`, "Sign it, as AWS's SDKs do.");

  const time = new Date((headers["x-amz-date"] ?? "").replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)/, "$1-$2-$3T$4:$5:"));
  if (!(Math.abs(Date.now() - time.getTime()) <= MAX_SKEW_MS)) {
    throw refusal("Signature expired: its time is more than 5 minutes from the server's.", "Check both clocks.");
  }
  // The signer would take the client's word for the body's hash.
  if ("x-amz-content-sha256" in headers) headers["x-amz-content-sha256"] = hash("sha256", body);

  // An unknown client costs the same work and gets the same answer as a wrong key.
  const token = tokenOf(client);
  const { authorization = "" } = await signAwsRequest(
    { method: "POST", url: new URL(url), headers, body, region, service: "secretsmanager", time },
    { accessKeyId: client, secretAccessKey: token ?? "unknown" },
  );
  const matches = timingSafeEqual(Buffer.from(authorization.slice(-signature.length)), Buffer.from(signature));
  if (token !== undefined && matches) return token;
  throw refusal("The signature is not that of a configured client.");
}

function refusal(message: string, hint: string = CREDENTIALS_HINT): KeywardError {
  return new KeywardError("unauthenticated", message, hint);
}
