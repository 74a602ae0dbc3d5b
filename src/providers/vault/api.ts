import { type JsonObject, isObject, parseVerbatim, stringifyJson } from "../../core/json.js";
import type { Secret } from "../../core/secret.js";
import { ProviderFailure, garbled, statusFailure } from "../failure.js";
import type { Http } from "../runtime/http.js";
import type { VaultCommandSettings, VaultSettings } from "./settings.js";

export interface VaultCall {
  readonly path: string;
  readonly query?: string;
  /** Makes the call a POST. */
  readonly body?: JsonObject;
  readonly token?: Secret;
  readonly signal: AbortSignal;
}

export interface VaultReply {
  readonly status: number;
  readonly retryAfter?: string;
  /** Numbers in it keep their spelling. Undefined when it is not a JSON object. */
  readonly body?: JsonObject;
}

export type VaultApi = (call: VaultCall) => Promise<VaultReply>;

interface SdkRequest {
  readonly uri: string;
  readonly method: string;
  readonly headers: Record<string, string>;
  readonly payload?: string;
  readonly signal: AbortSignal;
}

/**
 * node-vault's own transport follows redirects with the token, cannot be cancelled, rounds long numbers and takes
 * an error for success on any path with `sys/health` in it. It is given ours, which hands every reply back as it is.
 */
export async function openVault(
  http: Http,
  endpoint: string,
  settings: VaultSettings & VaultCommandSettings,
): Promise<VaultApi> {
  const extraHeaders = settings.headers?.();
  const { default: nodeVault } = await import("node-vault");
  const send = async ({ uri, method, headers, payload, signal }: SdkRequest): Promise<object> => {
    const reply = await http.send({ url: uri, method, headers, body: payload, signal });
    const json = parseVerbatim(reply.body.toString());
    const body = isObject(json) ? json : undefined;
    if (reply.status === 503) refuseIfShut(body);
    return { statusCode: 200, body: { status: reply.status, retryAfter: reply.headers["retry-after"], body } };
  };
  const client = nodeVault({ endpoint, debug: () => undefined, "request-promise": { defaults: () => send } });
  // The SDK has filled these in from this process's variables, which the settings may overrule.
  Object.assign(client, { token: "", pathPrefix: "", namespace: settings.namespace });

  return ({ path, query, body, token, signal }) =>
    client.request({
      path: `/${path.split("/").map(encodeURIComponent).join("/")}${query ? `?${query}` : ""}`,
      method: body ? "POST" : "GET",
      headers: {
        ...extraHeaders,
        "X-Vault-Request": "true",
        ...(token?.byteLength && { "X-Vault-Token": token.revealText() }),
      },
      payload: body && stringifyJson(body),
      signal,
    }) as Promise<VaultReply>;
}

/** Sealing Vault, or locking a namespace, is how an operator stops all use of its secrets. It is no outage. */
function refuseIfShut(body: JsonObject | undefined): void {
  const [state] = /\b(sealed|locked)\b/.exec(errorsIn(body)) ?? [];
  if (!state) return;
  const [subject, hint] = state === "sealed" ? ["Vault", "Unseal Vault."] : ["the namespace", "Unlock the namespace."];
  throw new ProviderFailure("denied", `${subject} is ${state}`, { hint });
}

/** Only for telling one failure from another: the text may quote a secret. */
export function errorsIn(body: JsonObject | undefined): string {
  return stringifyJson(body?.errors ?? null);
}

/** The body of a successful reply. */
export function bodyOf({ status, retryAfter, body }: VaultReply): JsonObject {
  if (status !== 200) throw statusFailure(status, retryAfter);
  if (!body) throw garbled();
  return body;
}

/** The object under `key` in a successful reply. */
export function partOf(reply: VaultReply, key: "data" | "auth"): JsonObject {
  const part = bodyOf(reply)[key];
  if (!isObject(part)) throw garbled();
  return part;
}

/** When a lifetime in seconds, counted from `start`, ends. Vault writes 0 for never. */
export function endOf(start: number, seconds: unknown): number {
  return typeof seconds === "number" && seconds > 0 ? start + seconds * 1_000 : Infinity;
}

/** Vault answered, and the answer is no. */
export function isRefusal({ status }: VaultReply): boolean {
  return [400, 401, 403, 404, 405].includes(status);
}
