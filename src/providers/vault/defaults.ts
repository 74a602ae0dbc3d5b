import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { parseDuration } from "../../core/duration.js";
import { isObject, parseJson } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import type { SecretSetting, SettingsContext } from "../../core/settings.js";
import { missingSetting } from "../failure.js";
import type { CommonSettings } from "../provider.js";
import { runLoginProgram } from "../runtime/program.js";
import { LONGEST_DEADLINE_MS, MAX_ATTEMPTS } from "../setting-types.js";
import { Variables, fileSetting, isOn, readIfPresent, readVendorFile, unsupported } from "../variables.js";
import type { VaultCommandSettings, VaultSettings } from "./settings.js";

/** What the `vault` command reads, with its precedence, and then NoETL's variables. */
export function vaultDefaults(
  context: SettingsContext,
  written: VaultSettings,
): VaultSettings & VaultCommandSettings & Partial<CommonSettings> {
  const variables = new Variables(context);
  const hasOwnAddress = (written.address ?? written.endpoint) !== undefined;
  const address = hasOwnAddress ? undefined : variables.address("VAULT_AGENT_ADDR", "VAULT_ADDR");
  // Go writes a duration in parts, as in 1m30s.
  const parts = variables.text("VAULT_CLIENT_TIMEOUT")?.match(/[\d.]+[a-z]*/g);
  const timeout = parts?.reduce((sum, part) => sum + (parseDuration(part) ?? 0), 0);
  const retries = Number(variables.text("VAULT_MAX_RETRIES"));
  return {
    address,
    viaAgent: !hasOwnAddress && variables.text("VAULT_AGENT_ADDR") !== undefined,
    namespace: variables.text("VAULT_NAMESPACE"),
    mount: variables.address("NOETL_VAULT_KV_MOUNT"),
    token: variables.secret("VAULT_TOKEN") ?? variables.secretFile("NOETL_VAULT_TOKEN_FILE"),
    savedToken: (signal) => savedToken(variables, signal),
    ca:
      variables.certificate("VAULT_CACERT", "NOETL_VAULT_CA_FILE") ??
      variables.secret("VAULT_CACERT_BYTES") ??
      authoritiesUnder(variables.text("VAULT_CAPATH")),
    cert: variables.certificate("VAULT_CLIENT_CERT"),
    key: variables.secretFile("VAULT_CLIENT_KEY"),
    server_name: variables.text("VAULT_TLS_SERVER_NAME"),
    proxy: variables.secret("VAULT_PROXY_ADDR", "VAULT_HTTP_PROXY"),
    timeout: timeout ? Math.min(timeout, LONGEST_DEADLINE_MS) : undefined,
    attempts: retries >= 0 ? Math.min(retries + 1, MAX_ATTEMPTS) : undefined,
    headers: () => extraHeaders(variables),
    fault: faultIn(variables, address),
  };
}

function faultIn(variables: Variables, address: string | undefined): CommonSettings["fault"] {
  if (address?.startsWith("unix:")) {
    return unsupported("a unix:// address in VAULT_ADDR or VAULT_AGENT_ADDR", "Give the agent a loopback listener.");
  }
  if (isOn(variables.text("VAULT_SRV_LOOKUP"))) return unsupported("VAULT_SRV_LOOKUP");
  const name = ["VAULT_WRAP_TTL", "VAULT_RATE_LIMIT"].find((each) => variables.text(each));
  return name === undefined ? undefined : unsupported(name);
}

function authoritiesUnder(directory: string | undefined): SecretSetting | undefined {
  if (directory === undefined) return undefined;
  return {
    read() {
      if (!existsSync(directory)) throw missingSetting("VAULT_CAPATH names no directory.", "Correct it, or set `ca`.");
      const paths = readdirSync(directory, { recursive: true, encoding: "utf8" }).map((name) => join(directory, name));
      const files = paths.filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile());
      return new Secret(files.map(readVendorFile).join("\n"));
    },
  };
}

function extraHeaders(variables: Variables): Record<string, string> {
  const headers = parseJson(variables.text("VAULT_HEADERS") ?? "{}");
  const isAllowed = ([name, value]: [string, unknown]): boolean =>
    typeof value === "string" && !/^x-vault-/i.test(name);
  if (!isObject(headers) || !Object.entries(headers).every(isAllowed)) {
    const hint = "Write a JSON object of texts, with no header that begins with X-Vault-.";
    throw missingSetting("VAULT_HEADERS cannot be used.", hint);
  }
  const mfa = variables.text("VAULT_MFA");
  return { ...(headers as Record<string, string>), ...(mfa && { "X-Vault-MFA": mfa }) };
}

/** What `vault login` saved: with the token helper that the command's configuration names, or in ~/.vault-token. */
async function savedToken(variables: Variables, signal: AbortSignal): Promise<SecretSetting | undefined> {
  const configuration = variables.text("VAULT_CONFIG_PATH") ?? variables.inHome(".vault");
  // Other programs keep a directory at ~/.vault.
  const isFile = configuration !== undefined && existsSync(configuration) && statSync(configuration).isFile();
  const command = /^[\s{]*"?token_helper"?\s*[=:]\s*"([^"]+)"/m.exec(isFile ? readIfPresent(configuration) : "")?.[1];
  if (command === undefined) {
    const file = variables.inHome(".vault-token");
    return file !== undefined && existsSync(file) ? fileSetting(file) : undefined;
  }
  const helper = {
    title: "Vault's token helper",
    command,
    args: ["get"],
    env: variables.env,
    hint: "Run `vault login`.",
  };
  const token = new Secret((await runLoginProgram(helper, signal)).trim());
  return token.byteLength > 0 ? { read: () => token } : undefined;
}
