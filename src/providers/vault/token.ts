import { LRUCache } from "lru-cache";
import { type JsonObject, stringifyJson } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import type { SecretSetting } from "../../core/settings.js";
import { ProviderFailure, garbled, missingSetting } from "../failure.js";
import { type Login, loginDigest, revealSetting, revealToken } from "../runtime/login.js";
import { loginRefused } from "../runtime/oauth.js";
import { type VaultApi, endOf, errorsIn, isRefusal, partOf } from "./api.js";
import type { VaultCommandSettings, VaultSettings } from "./settings.js";

const LONGEST_MARGIN_MS = 5 * 60_000;
const PAUSE_AFTER_FAILED_RENEWAL_MS = 1_000;
/** Some auth methods pass on their identity provider's refusal with status 500. */
const REFUSAL_IN_WORDS = /permission denied|unauthorized|not authorized|(token|jwt) (is|has) expired/i;

/** A token and its lifetime. Times are on the monotonic clock. */
interface TokenState {
  readonly token: Secret;
  /** Infinity when the token cannot be renewed any further. */
  renewAt: number;
  /** When to log in again. */
  replaceAt: number;
  /** The seconds that Vault last granted. */
  granted: number;
  /** Undefined until Vault has said. */
  endsAt?: number;
}

/**
 * By address and login. A secret id may be good for one login only, so regions, reloads and the read of the master key
 * must all share that login's token.
 */
const logins = new LRUCache<string, Promise<TokenState>>({ max: 1_000 });

/** The token of a session. It is renewed at half its life, and never revoked, since that would end its leases. */
export class VaultToken {
  #state: TokenState;

  /**
   * `source` is for a token that keyward was given: its file may be replaced at any time.
   * `isReplaceable` says that a new session may get another token.
   */
  constructor(
    private readonly api: VaultApi,
    state: TokenState,
    private readonly source?: SecretSetting,
    readonly isReplaceable: boolean = !source,
  ) {
    this.#state = state;
  }

  current(): Secret {
    const text = this.source && revealToken(this.source);
    if (text !== undefined && text !== this.#state.token.revealText()) this.#state = given(text);
    return this.#state.token;
  }

  /** In milliseconds since the epoch. Infinity when it never ends, or Vault will not say. */
  async expiresAt(signal: AbortSignal): Promise<number> {
    const token = this.current();
    const { endsAt } = this.#state;
    return endsAt === undefined ? lookUpExpiry(this.api, token, signal) : Date.now() + endsAt - performance.now();
  }

  /** The token for a read. Throws `rejected` when a new login is due. */
  async forRead(signal: AbortSignal): Promise<Secret> {
    // A token whose lifetime is still unknown is left to the background, so that a single read costs one request.
    if (this.#state.endsAt !== undefined) await this.renewIfDue(signal);
    if (!this.source && performance.now() >= this.#state.replaceAt)
      throw new ProviderFailure("rejected", "the token has run out");
    return this.current();
  }

  async renewIfDue(signal: AbortSignal): Promise<void> {
    const token = this.current();
    const state = this.#state;
    const start = performance.now();
    if (start < state.renewAt) return;
    // Set first, so that concurrent reads do not all renew.
    state.renewAt = start + PAUSE_AFTER_FAILED_RENEWAL_MS;
    const reply = await this.api({ path: "auth/token/renew-self", body: {}, token, signal });
    if (isRefusal(reply)) state.renewAt = Infinity;
    else if (reply.status === 200) Object.assign(state, lifetimeIn(partOf(reply, "auth"), start, state.granted));
  }

  /** Vault has refused the token, so the next session must not be given it. */
  discard(): void {
    if (this.isReplaceable) this.#state.replaceAt = 0;
  }
}

export async function logIn(
  api: VaultApi,
  settings: VaultSettings & VaultCommandSettings,
  login: Login | undefined,
  signal: AbortSignal,
): Promise<VaultToken> {
  const { approle, kubernetes } = settings;
  const withLogin = async (mount: string, body: JsonObject): Promise<VaultToken> => {
    const key = loginDigest({ value: new Secret(stringifyJson([settings.endpoint, settings.namespace, mount, body])) });
    return new VaultToken(api, await shared(key, () => exchange(api, mount, body, signal)));
  };
  const withAppRole = (roleId: string, secretId = ""): Promise<VaultToken> =>
    withLogin(approle?.mount ?? "approle", { role_id: roleId, secret_id: secretId });
  const withToken = (source: SecretSetting): VaultToken => new VaultToken(api, given(revealToken(source)), source);

  if (login) {
    const roleId = login.revealField("role_id");
    if (roleId !== undefined) return withAppRole(roleId, login.revealField("secret_id"));
    const token = login.revealToken();
    if (token === undefined) throw login.unusable("a `token`, or a `role_id` and a `secret_id`");
    return withToken({ read: () => new Secret(token) });
  }
  if (approle)
    return withAppRole(revealSetting(approle.role_id), approle.secret_id && revealSetting(approle.secret_id));
  if (kubernetes) {
    return withLogin(kubernetes.mount ?? "kubernetes", { role: kubernetes.role, jwt: revealToken(kubernetes.jwt) });
  }
  if (settings.token) return withToken(settings.token);
  const saved = await settings.savedToken?.(signal);
  if (saved) return new VaultToken(api, given(revealToken(saved)), saved, true);
  // The agent adds its own token to a request that has none, and renews it.
  if (settings.viaAgent) return new VaultToken(api, { ...given(""), renewAt: Infinity }, undefined, false);
  const hint = "Run `vault login`, or set VAULT_TOKEN, or the provider's `token`, `approle` or `kubernetes`.";
  throw missingSetting("No login is configured.", hint);
}

async function shared(key: string, logInAnew: () => Promise<TokenState>): Promise<TokenState> {
  const known = logins.get(key);
  const state = await known?.catch(() => undefined);
  if (state && performance.now() < state.replaceAt) return state;
  // Another session may have begun the new login during the wait.
  const latest = logins.get(key);
  if (latest && latest !== known) return latest;
  const fresh = logInAnew().catch((error: unknown) => {
    if (state?.endsAt === undefined || performance.now() >= state.endsAt) throw error;
    // The secret id may be used up. Vault refuses the old token too if the identity was revoked.
    return Object.assign(state, { replaceAt: state.endsAt });
  });
  logins.set(key, fresh);
  return fresh;
}

async function exchange(api: VaultApi, mount: string, body: JsonObject, signal: AbortSignal): Promise<TokenState> {
  const start = performance.now();
  const reply = await api({ path: `auth/${mount}/login`, body, signal });
  if (isRefusal(reply) || REFUSAL_IN_WORDS.test(errorsIn(reply.body))) throw loginRefused(reply.status);
  const auth = partOf(reply, "auth");
  if (auth.mfa_requirement) throw new ProviderFailure("denied", "the login needs a second factor");
  if (typeof auth.client_token !== "string") throw garbled();
  return { token: new Secret(auth.client_token), ...lifetimeIn(auth, start, 0) };
}

function given(token: string): TokenState {
  return { token: new Secret(token), renewAt: 0, replaceAt: Infinity, granted: 0 };
}

function lifetimeIn(auth: JsonObject, start: number, lastGranted: number): Omit<TokenState, "token"> {
  const granted = typeof auth.lease_duration === "number" ? auth.lease_duration : 0;
  // From a login, 0 means for ever. From a renewal, it is what remains before the token's maximum.
  const life = granted === 0 && lastGranted === 0 ? Infinity : granted * 1_000;
  const endsAt = start + life;
  // Vault grants less than before once the token nears its maximum.
  if (auth.renewable === true && granted >= lastGranted) {
    return { granted, endsAt, renewAt: start + life / 2, replaceAt: endsAt };
  }
  return { granted, endsAt, renewAt: Infinity, replaceAt: endsAt - Math.min(LONGEST_MARGIN_MS, life / 2) };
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
