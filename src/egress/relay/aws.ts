import type { Readable } from "node:stream";
import { MASK } from "../../core/mask/masker.js";
import { type AwsKey, signAwsRequest } from "../../core/sigv4.js";
import { readAtMost } from "../../core/streams.js";
import { RelayError, type WithheldCredential } from "../placeholders.js";
import { type Header, type RequestHead, noteSent } from "./substitute.js";

const AUTHORIZATION =
  /^AWS4-HMAC-SHA256 +Credential=(\w+)\/\d{8}\/([^/]*)\/([^/]+)\/aws4_request, *SignedHeaders=([^,]+),/;
/** Only a body whose hash is in no header is held in memory. AWS takes no such body that is this large. */
const MAX_BODY_BYTES = 64 * 2 ** 20;

/** A signature that code made with placeholders. */
export interface PlaceholderSignature {
  readonly credential: WithheldCredential;
  readonly key: AwsKey;
  readonly region: string;
  readonly service: string;
  readonly signedHeaders: readonly string[];
}

export function findSignature(
  authorization: string | undefined,
  credentials: readonly WithheldCredential[],
): PlaceholderSignature | undefined {
  const [, keyId, region = "", service = "", signed = ""] = AUTHORIZATION.exec(authorization ?? "") ?? [];
  const credential = credentials.find(({ withheld }) => keyId !== undefined && withheld.aws?.placeholder === keyId);
  const key = credential?.withheld.aws?.key;
  return key && { credential, key, region, service, signedHeaders: signed.split(";") };
}

/** Signs the same headers with the real key. `body` is set if the stream had to be read for its hash. */
export async function signAgain(
  { credential, key, region, service, signedHeaders }: PlaceholderSignature,
  { method, origin, target, headers }: RequestHead & { readonly method: string; readonly origin: string },
  stream: Readable,
): Promise<{ headers: Header[]; body?: Buffer }> {
  const valuesOf = (wanted: string): string[] =>
    headers.filter(([name]) => name.toLowerCase() === wanted).map(([, value]) => value);
  const [hash] = valuesOf("x-amz-content-sha256");
  if (hash?.startsWith("STREAMING-AWS4")) {
    throw new RelayError("An upload whose chunks are each signed cannot use a placeholder. Turn chunk signing off.");
  }
  const body = hash === undefined ? await readBody(stream) : undefined;
  const names = [...signedHeaders, "x-amz-content-sha256"].filter((name) => valuesOf(name).length > 0);
  const toSign = Object.fromEntries(names.map((name) => [name, valuesOf(name).join(",")]));
  const signed = await signAwsRequest(
    { method, url: new URL(origin + target), headers: toSign, body, region, service },
    key,
  );
  // The signer adds the session token even if code left it out, and AWS quotes it when it refuses a signature.
  if (key.sessionToken && !credential.sentForms.has(key.sessionToken)) noteSent(credential, key.sessionToken, MASK);
  const unsigned = headers.filter(([name]) => !Object.hasOwn(signed, name.toLowerCase()));
  return { headers: [...unsigned, ...Object.entries(signed)], body };
}

async function readBody(stream: Readable): Promise<Buffer> {
  const body = await readAtMost(stream.iterator({ destroyOnReturn: false }), MAX_BODY_BYTES);
  if (body) return body;
  throw new RelayError(`A request to sign is larger than ${MAX_BODY_BYTES} bytes.`);
}
