import { createHash, createHmac } from "node:crypto";
import { SignatureV4 } from "@smithy/signature-v4";

export interface AwsKey {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

export interface AwsRequest {
  readonly method: string;
  readonly url: URL;
  /** All are signed. `host` defaults to the URL's. A given `x-amz-content-sha256` is used in place of the body's hash. */
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string | Uint8Array;
  readonly region: string;
  readonly service: string;
  /** Default: now. To verify a request, sign its signed headers again at its own time and compare. */
  readonly time?: Date;
}

/** The request's headers with `authorization` and the other headers of AWS Signature Version 4. */
export async function signAwsRequest(request: AwsRequest, key: AwsKey): Promise<Record<string, string>> {
  const { method, url, body, region, service, time } = request;
  // S3 alone signs its path as it is, and demands the body's hash as a header.
  const isS3 = service === "s3";
  const settings = { credentials: key, region, service, sha256: Sha256, uriEscapePath: !isS3, applyChecksum: isS3 };
  const headers = { host: url.host, ...request.headers };
  const query = Object.fromEntries([...url.searchParams.keys()].map((name) => [name, url.searchParams.getAll(name)]));
  const signed = await new SignatureV4(settings).sign(
    { method, protocol: url.protocol, hostname: url.hostname, path: url.pathname, query, headers, body },
    { signingDate: time, signableHeaders: new Set(Object.keys(headers).map((name) => name.toLowerCase())) },
  );
  return signed.headers;
}

/** The hash interface that the signer asks for. */
class Sha256 {
  readonly #hash: Pick<ReturnType<typeof createHmac>, "digest"> & { update(data: Uint8Array): unknown };

  constructor(secret?: string | ArrayBuffer | ArrayBufferView) {
    this.#hash = secret === undefined ? createHash("sha256") : createHmac("sha256", secret as string | Uint8Array);
  }

  update(data: Uint8Array): void {
    this.#hash.update(data);
  }

  digest(): Promise<Uint8Array> {
    return Promise.resolve(this.#hash.digest());
  }
}
