import * as z from "zod";
import type { Credential } from "../../../core/credential.js";
import { signAwsRequest } from "../../../core/sigv4.js";
import { escapeUriComponent } from "../../../core/text.js";
import type { Failure } from "../../machine/outcome.js";
import { credentialText, requiredText } from "../credentials.js";
import { configError } from "../errors.js";
import { parseFields } from "../fields.js";
import { type ToolHttpResponse, parseHttpUrl } from "../http/request.js";
import { statusFailure } from "../http/response.js";
import { parseObjectUri } from "../object-uri.js";
import { addressOf } from "../own-address.js";
import type { ToolCall } from "../tool.js";
import { downloadScript } from "./download.js";
import { SCRIPT_CREDENTIAL, type ScriptReference } from "./source.js";

const schema = z.object({ region: z.string().optional(), endpoint: z.string().optional() });

export async function fetchS3Script(call: ToolCall, { uri, source }: ScriptReference): Promise<string> {
  const { bucket, name } = parseObjectUri("script.uri", "s3", uri);
  const fields = parseFields(schema, source);
  const credential = call.credentials.get(SCRIPT_CREDENTIAL);
  const region = fields.region ?? credentialText(credential, "region") ?? "us-east-1";
  if (!/^[a-z\d-]+$/.test(region)) throw configError("`region` is not a region.", "Write it as eu-west-1.");

  const endpoint = addressOf(credential, ["endpoint", "endpoint_url"], fields.endpoint);
  const url = parseHttpUrl(
    `${bucketUrl(bucket, region, endpoint)}/${name.split("/").map(escapeUriComponent).join("/")}`,
  );
  const headers = credential ? await signedHeaders(call, credential, url, region) : {};
  // A signature holds for one host and region, so a redirect could only fail less clearly.
  return downloadScript(call, source, { url, headers, followRedirects: false }, s3Failure);
}

function bucketUrl(bucket: string, region: string, endpoint: string | undefined): string {
  if (endpoint !== undefined) return `${endpoint.replace(/\/$/, "")}/${bucket}`;
  const service = `s3.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  // Amazon's certificate covers one label before the service's name.
  return /[._]/.test(bucket) ? `https://${service}/${bucket}` : `https://${bucket}.${service}`;
}

async function signedHeaders(
  call: ToolCall,
  credential: Credential,
  url: URL,
  region: string,
): Promise<Record<string, string>> {
  const key = {
    accessKeyId: requiredText(credential, "access_key_id", "aws_access_key_id"),
    secretAccessKey: requiredText(credential, "secret_access_key", "aws_secret_access_key"),
    sessionToken: credentialText(credential, "session_token", "aws_session_token"),
  };
  const headers = await signAwsRequest({ method: "GET", url, region, service: "s3" }, key);
  call.conceal(headers.authorization?.replace(/.*Signature=/, "") ?? "");
  return headers;
}

/** Shows only the error's code, because the rest of its body quotes the request and its token. */
function s3Failure(response: ToolHttpResponse): Failure | undefined {
  const failed = statusFailure(response);
  if (!failed) return undefined;
  const code = /<Code>(\w{1,64})<\/Code>/.exec(response.body.toString())?.[1];
  return {
    ...failed,
    ...(code && { message: `${failed.message} Its code is ${code}.` }),
    ...(["client_error", "not_found"].includes(failed.kind) && { hint: "Check the bucket, the key and `region`." }),
  };
}
