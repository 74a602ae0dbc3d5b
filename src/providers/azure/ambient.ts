import type { PipelineRequest, PipelineResponse } from "@azure/core-rest-pipeline";
import { untilAborted } from "../../core/http-exchange.js";
import { Secret } from "../../core/secret.js";
import type { Sender } from "../runtime/http.js";
import type { AccessToken } from "../runtime/oauth.js";
import { failureInText } from "../runtime/program.js";
import { LoginTransport, NO_IDENTITY, identityHint } from "../runtime/sdk-login.js";
import { headersOf } from "./client.js";

export const AZURE_LOGINS = "the provider's `credentials`";

interface AmbientRequest {
  readonly scope: string;
  readonly authority: string | undefined;
  readonly tenant: string | undefined;
  readonly signal: AbortSignal;
}

/** A client certificate in the variables, workload identity, a managed identity or the `az` command's login. */
export async function ambientToken(
  http: Sender,
  { scope, authority, tenant, signal }: AmbientRequest,
): Promise<AccessToken> {
  const { DefaultAzureCredential } = await import("@azure/identity");
  const { createHttpHeaders } = await import("@azure/core-rest-pipeline");
  const transport = new LoginTransport(http);
  const sendRequest = async (request: PipelineRequest): Promise<PipelineResponse> => {
    const { url, method, headers, timeout } = request;
    const bounded = timeout > 0 ? AbortSignal.any([signal, AbortSignal.timeout(timeout)]) : signal;
    const outgoing = {
      url,
      method,
      headers: headersOf(request),
      body: request.body as string | undefined,
      signal: bounded,
    };
    // This asks whether there is a metadata service at all, and fails on every machine that has none.
    const isProbe = url.includes("/metadata/identity/") && !headers.has("metadata");
    // undici does not heed the signal while it connects.
    const reply = await untilAborted(isProbe ? transport.sendUnobserved(outgoing) : transport.send(outgoing), bounded);
    return {
      request,
      status: reply.status,
      headers: createHttpHeaders(reply.headers),
      bodyAsText: reply.body.toString(),
    };
  };
  const options = {
    authorityHost: authority,
    tenantId: tenant,
    httpClient: { sendRequest },
    retryOptions: { maxRetries: 0 },
  };
  try {
    const { token, expiresOnTimestamp } = await new DefaultAzureCredential(options).getToken(scope, {
      abortSignal: signal,
    });
    return { token: new Secret(token), expiresAt: expiresOnTimestamp };
  } catch (error) {
    // What is left to judge is the words of the commands that the SDK ran.
    const words = ((error as { errors?: unknown[] }).errors ?? [error]).map(String);
    const text = words.filter((each) => !each.includes("ManagedIdentityCredential")).join("\n");
    throw transport.failure ?? failureInText(text, NO_IDENTITY, identityHint("az login", AZURE_LOGINS));
  }
}
