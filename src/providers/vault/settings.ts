import * as z from "zod";
import type { SecretSetting, SettingsContext } from "../../core/settings.js";
import type { SettingsShape } from "../provider.js";
import { address, text } from "../setting-types.js";

/** A version of the KV engine, or any engine that makes a secret on each read. */
export type SecretsEngine = 1 | 2 | "dynamic";

export interface VaultSettings {
  readonly address?: string;
  readonly endpoint?: string;
  readonly namespace?: string;
  readonly mount?: string;
  readonly kv_version?: 1 | 2;
  readonly mounts?: Readonly<Record<string, SecretsEngine>>;
  readonly token?: SecretSetting;
  readonly approle?: { readonly role_id: SecretSetting; readonly secret_id?: SecretSetting; readonly mount?: string };
  readonly kubernetes?: { readonly role: string; readonly jwt: SecretSetting; readonly mount?: string };
}

/** What the `vault` command's variables and files give, and the configuration has no key for. */
export interface VaultCommandSettings {
  readonly headers?: () => Readonly<Record<string, string>>;
  /** The login when no other is set. */
  readonly savedToken?: (signal: AbortSignal) => Promise<SecretSetting | undefined>;
  /** The address is an agent's, which may add a token of its own. */
  readonly viaAgent?: boolean;
}

const POD_TOKEN_FILE = "/var/run/secrets/kubernetes.io/serviceaccount/token";

const mount = z
  .string()
  .regex(/^[\w-][\w.-]*(\/[\w-][\w.-]*)*\/?$/, "must be a mount's path, such as secret or team/kv")
  .overwrite((path) => path.replace(/\/$/, ""));

export function vaultSettings(context: SettingsContext): SettingsShape<VaultSettings> {
  const { secret } = context;
  const jwt = secret.optional().transform((given) => given ?? context.secretFrom({ file: POD_TOKEN_FILE }));
  return {
    address: address.describe("Default: VAULT_AGENT_ADDR, VAULT_ADDR, else http://127.0.0.1:8200."),
    endpoint: address.describe("Another name for `address`."),
    namespace: text.describe("Default: VAULT_NAMESPACE."),
    mount: mount.describe("The mount of a reference without a slash. Default: secret."),
    kv_version: z.literal([1, 2]).describe("The KV version of `mount`. Vault is asked when it is not set."),
    mounts: z.record(mount, z.literal([1, 2, "dynamic"])).describe("Engines by mount. Vault is asked about others."),
    token: secret.describe("Default: VAULT_TOKEN, else what `vault login` saved."),
    approle: z.strictObject({ role_id: secret, secret_id: secret.optional(), mount: mount.optional() }),
    kubernetes: z.strictObject({ role: text, jwt, mount: mount.optional() }),
  };
}
