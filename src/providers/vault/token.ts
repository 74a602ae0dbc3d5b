import type { JsonObject } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { garbled, missingSetting } from "../failure.js";
import { type Login, revealSetting, revealToken } from "../runtime/login.js";
import { loginRefused } from "../runtime/oauth.js";
import { type VaultApi, endOf, isRefusal, partOf } from "./api.js";
import type { VaultSettings } from "./settings.js";

export interface VaultToken {
  /** A token in a file may be replaced at any time. */
  current(): Secret;
  /** Known only for a token that keyward logged in for. Infinity when it does not expire. */
  readonly expiresAt?: number;
}

export async function logIn(
  api: VaultApi,
  { token, approle, kubernetes }: VaultSettings,
  login: Login | undefined,
  signal: AbortSignal,
): Promise<VaultToken> {
  const exchange = async (mount: string, body: JsonObject): Promise<VaultToken> => {
    const start = Date.now();
    const reply = await api({ path: `auth/${mount}/login`, body, signal });
    if (isRefusal(reply)) throw loginRefused(reply.status);
    const { client_token, lease_duration } = partOf(reply, "auth");
    if (typeof client_token !== "string") throw garbled();
    return { current: () => new Secret(client_token), expiresAt: endOf(start, lease_duration) };
  };
  const withAppRole = (roleId: string, secretId = ""): Promise<VaultToken> =>
    exchange(approle?.mount ?? "approle", { role_id: roleId, secret_id: secretId });

  if (login) {
    const roleId = login.revealField("role_id");
    if (roleId !== undefined) return withAppRole(roleId, login.revealField("secret_id"));
    const given = login.revealToken();
    if (given === undefined) throw login.unusable("a `token`, or a `role_id` and a `secret_id`");
    return { current: () => new Secret(given) };
  }
  if (approle)
    return withAppRole(revealSetting(approle.role_id), approle.secret_id && revealSetting(approle.secret_id));
  if (kubernetes) {
    return exchange(kubernetes.mount ?? "kubernetes", { role: kubernetes.role, jwt: revealToken(kubernetes.jwt) });
  }
  if (token) return { current: () => new Secret(revealToken(token)) };
  throw missingSetting(
    "No login is configured.",
    "Set VAULT_TOKEN, or the provider's `token`, `approle` or `kubernetes`.",
  );
}

/** When the token ends. Infinity when it never does, or Vault will not say. */
export async function lookUpExpiry(api: VaultApi, token: Secret, signal: AbortSignal): Promise<number> {
  const start = Date.now();
  const reply = await api({ path: "auth/token/lookup-self", token, signal });
  return isRefusal(reply) ? Infinity : endOf(start, partOf(reply, "data").ttl);
}

/** The token's new end. Undefined when it cannot be renewed. */
export async function renewToken(api: VaultApi, token: Secret, signal: AbortSignal): Promise<number | undefined> {
  const start = Date.now();
  const reply = await api({ path: "auth/token/renew-self", body: {}, token, signal });
  return isRefusal(reply) ? undefined : endOf(start, partOf(reply, "auth").lease_duration);
}
