import type { PipelineRequest, PipelineResponse } from "@azure/core-rest-pipeline";
import type { SecretClient, SecretClientOptions } from "@azure/keyvault-secrets";
import { isObject } from "../../core/json.js";
import { ProviderFailure } from "../failure.js";
import { type Http, type HttpReply, errorObject, replyFailure, replyObject } from "../runtime/http.js";
import { type AccessToken, bearer } from "../runtime/oauth.js";

/**
 * The token goes with the first request. Left to itself, the SDK spends a round trip on a challenge, lets the
 * server choose the tenant, and puts the body of a reply that it cannot parse in the error's message.
 */
export async function openClient(
  http: Http,
  endpoint: string,
  token: AccessToken,
  apiVersion?: string,
): Promise<SecretClient> {
  const { SecretClient } = await import("@azure/keyvault-secrets");
  const { createHttpHeaders } = await import("@azure/core-rest-pipeline");
  const sendRequest = async (request: PipelineRequest): Promise<PipelineResponse> => {
    const headers = { ...headersOf(request), authorization: bearer(token) };
    const reply = await http.send({ url: request.url, headers, signal: request.abortSignal as AbortSignal });
    if (reply.status !== 200) throw refusal(reply);
    replyObject(reply);
    const json = createHttpHeaders({ "content-type": "application/json" });
    return { request, status: reply.status, headers: json, bodyAsText: reply.body.toString() };
  };
  return new SecretClient(
    endpoint,
    { getToken: () => Promise.resolve(null) },
    {
      httpClient: { sendRequest },
      retryOptions: { maxRetries: 0 },
      serviceVersion: apiVersion as SecretClientOptions["serviceVersion"],
      allowInsecureConnection: true,
    },
  );
}

/** The SDK asks for gzip, which keyward's transport does not unpack. */
export function headersOf({ headers }: PipelineRequest): Record<string, string> {
  return { ...headers.toJSON(), "accept-encoding": "identity" };
}

function refusal(reply: HttpReply): ProviderFailure {
  const { error } = errorObject(reply);
  const isDisabled = isObject(error) && isObject(error.innererror) && error.innererror.code === "SecretDisabled";
  if (!isDisabled) return replyFailure(reply);
  return new ProviderFailure("absent", "the version is disabled", {
    hint: "Enable it, or name another with `?version=`.",
  });
}
