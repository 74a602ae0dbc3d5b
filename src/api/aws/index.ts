import { Hono } from "hono";
import * as z from "zod";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { stringifyJson } from "../../core/json.js";
import { parseShape } from "../../core/shape.js";
import { type HttpContext, type HttpEnv, type ServerParts, endpoint } from "../endpoint.js";
import { parseBody, readUnauthenticatedBody } from "../server/body.js";
import { Reply, errorHeaders } from "../server/reply.js";
import type { RequestGuard } from "../server/request-guard.js";
import { type Signer, getSecretValue } from "./secrets.js";
import { verifySignature } from "./signature.js";

const CONTENT_TYPE = "application/x-amz-json-1.1";
const MAX_BATCH = 20;

const secretId = z.string().regex(/^\P{Cc}{1,2048}$/u, "must be a name or an ARN");
const getRequest = z.strictObject({
  SecretId: secretId,
  VersionId: z.string().min(32).max(64).optional(),
  VersionStage: z.string().min(1).max(256).optional(),
});
const batchRequest = z.strictObject({ SecretIdList: z.array(secretId).min(1).max(MAX_BATCH) });
const describeRequest = z.strictObject({ SecretId: secretId });

/** AWS's name for each of keyward's statuses. SDKs retry `ThrottlingException` and any status from 500. */
const ERROR_TYPES: Readonly<Record<number, string>> = {
  400: "InvalidParameterException",
  401: "InvalidSignatureException",
  403: "AccessDeniedException",
  404: "ResourceNotFoundException",
  429: "ThrottlingException",
};

/** The operations of AWS Secrets Manager that read a secret. */
export function createAwsApp(parts: ServerParts): Hono<HttpEnv> {
  const { guard } = parts;
  async function handle({ req, env: { incoming } }: HttpContext): Promise<Reply> {
    const body = await readUnauthenticatedBody(incoming);
    let token = "";
    const prove = async (): Promise<string> =>
      (token = await verifySignature({ incoming, url: req.url, body }, (client) => guard.tokenOf(client)));
    const caller = await guard.acceptRequest(incoming, prove, ["resolve"]);
    const target = String(incoming.headers["x-amz-target"]);
    const result = await guard.inSlot(() => perform(target, parseBody(body), { caller, token }, guard));
    return new Reply(stringifyJson(result), { type: CONTENT_TYPE });
  }
  return new Hono<HttpEnv>().all("*", endpoint(parts, "aws", handle, awsError));
}

async function perform(target: string, body: unknown, signer: Signer, guard: RequestGuard): Promise<object> {
  const { services } = guard;
  switch (target) {
    case "secretsmanager.GetSecretValue":
      return getSecretValue(services, signer, parseShape(getRequest, body, "invalid_request"));
    case "secretsmanager.DescribeSecret": {
      // Only a read tells the current version, so this is judged and recorded as one.
      const query = parseShape(describeRequest, body, "invalid_request");
      const { ARN, Name, VersionId, VersionStages } = await getSecretValue(services, signer, query);
      return { ARN, Name, VersionIdsToStages: { [VersionId]: VersionStages } };
    }
    case "secretsmanager.BatchGetSecretValue":
      return getBatch(parseShape(batchRequest, body, "invalid_request").SecretIdList, signer, guard);
    default:
      throw new KeywardError(
        "method_not_allowed",
        "keyward serves only GetSecretValue, BatchGetSecretValue and DescribeSecret.",
        "Send this request to AWS itself.",
      );
  }
}

async function getBatch(ids: readonly string[], signer: Signer, guard: RequestGuard): Promise<object> {
  const results = await Promise.all(
    ids.map((SecretId, index) => {
      const work = (): Promise<object> => getSecretValue(guard.services, signer, { SecretId });
      // The batch itself was counted as its first request.
      return (index === 0 ? work() : guard.acquireSlot(signer.caller, work)).catch(asKeywardError);
    }),
  );
  return {
    SecretValues: results.filter((result) => !(result instanceof KeywardError)),
    Errors: results.flatMap((result, index) =>
      result instanceof KeywardError
        ? { SecretId: ids[index], ErrorCode: typeOf(result), Message: textOf(result) }
        : [],
    ),
  };
}

function awsError(error: KeywardError): Reply {
  const body = JSON.stringify({ __type: typeOf(error), message: textOf(error) });
  return new Reply(body, {
    type: CONTENT_TYPE,
    status: error.status < 500 ? 400 : error.status,
    headers: errorHeaders(error),
  });
}

function typeOf({ status }: KeywardError): string {
  return ERROR_TYPES[status] ?? (status < 500 ? "InvalidRequestException" : "InternalServiceError");
}

function textOf({ code, message, hint }: KeywardError): string {
  return `${code}: ${message} ${hint.includes("/openapi.json") ? "See docs/vault-and-aws-clients.md." : hint}`;
}
