import type { KeyVaultSecret } from "@azure/keyvault-secrets";
import { Secret } from "../../core/secret.js";
import type { SecretSetting } from "../../core/settings.js";
import { ProviderFailure, garbled } from "../failure.js";
import type { ProviderType, Reading } from "../provider.js";
import { revealToken } from "../runtime/login.js";
import type { AccessToken } from "../runtime/oauth.js";
import { address, text } from "../setting-types.js";
import { Variables } from "../variables.js";
import { openClient } from "./client.js";
import {
  type AzureLogin,
  type AzureTokenRequest,
  azureLoginDefaults,
  azureLoginSettings,
  requestToken,
} from "./login.js";
import { DEFAULT_DNS_SUFFIX, type AzureNameSettings, type AzureTarget, VAULT_NAME, parseName } from "./names.js";

interface Settings extends AzureLogin, AzureNameSettings {
  readonly access_token?: SecretSetting;
  readonly token?: SecretSetting;
  readonly api_version?: string;
}

/** Azure Key Vault. */
export const keyVault: ProviderType<Settings, AzureTarget> = {
  type: "azure",
  aliases: ["azure_kv"],
  example: "db#password",
  settings: (context) => ({
    vault: text
      .regex(VAULT_NAME, "must be a key vault's name")
      .toLowerCase()
      .describe("Default: AZURE_KEYVAULT_VAULT."),
    endpoint: address.describe("Replaces the vault's address. `{vault}` in it stands for the vault's name."),
    dns_suffix: text.regex(/^[a-z0-9.-]+$/, "must be a domain").describe(`Default: ${DEFAULT_DNS_SUFFIX}.`),
    api_version: text.describe("Default: the SDK's."),
    access_token: context.secret.describe("A token for Key Vault. Default: AZURE_KEYVAULT_TOKEN."),
    token: context.secret.describe("Another name for `access_token`."),
    ...azureLoginSettings(context),
  }),
  defaults(context) {
    const variables = new Variables(context);
    const defaults = azureLoginDefaults(context);
    return {
      ...defaults,
      vault: variables.text("AZURE_KEYVAULT_VAULT"),
      dns_suffix: variables.text("NOETL_AZURE_KEYVAULT_DNS_SUFFIX") ?? defaults.dns_suffix,
      api_version: variables.text("NOETL_AZURE_KEYVAULT_API_VERSION"),
      access_token: variables.secret("AZURE_KEYVAULT_TOKEN"),
    };
  },
  alternatives: [["access_token", "token", "credentials", "metadata_url"]],
  patternProblem(pattern) {
    const slashes = pattern.split("/").length - 1;
    return slashes === 1 || (slashes === 0 && pattern.includes("**")) ? undefined : "Write `<vault>/<name>`.";
  },
  create: (settings, http) => ({
    parse: (reference) => parseName(reference, settings),
    async connect({ endpoint }, login, signal) {
      const scope = `https://${settings.dns_suffix ?? DEFAULT_DNS_SUFFIX}/.default`;
      const token = await logIn(settings, { http, endpoint, scope, login, signal });
      const client = await openClient(http, endpoint, token, settings.api_version);
      return {
        expiresAt: token.expiresAt,
        read: async ({ name, version }, abortSignal) =>
          readingOf(await client.getSecret(name, { version, abortSignal })),
        check: (abortSignal) => client.listPropertiesOfSecrets({ abortSignal }).byPage().next(),
      };
    },
  }),
};

async function logIn(settings: Settings, request: AzureTokenRequest): Promise<AccessToken> {
  const configured = settings.access_token ?? settings.token;
  const fixed = request.login ? request.login.revealToken() : configured && revealToken(configured);
  return fixed === undefined ? requestToken(settings, request) : { token: new Secret(fixed) };
}

/** Key Vault hands out a secret whatever its dates say. */
function readingOf({ value, properties: { notBefore, expiresOn, version } }: KeyVaultSecret): Reading {
  if (typeof value !== "string") throw garbled();
  const hint = "Store a new version, or change this one's dates.";
  if (notBefore && notBefore.getTime() > Date.now()) {
    throw new ProviderFailure("absent", `the version is not valid before ${notBefore.toISOString()}`, { hint });
  }
  if (expiresOn && expiresOn.getTime() <= Date.now()) {
    throw new ProviderFailure("absent", `the version expired at ${expiresOn.toISOString()}`, { hint });
  }
  return { content: new Secret(value), version, expiresAt: expiresOn?.getTime() };
}
