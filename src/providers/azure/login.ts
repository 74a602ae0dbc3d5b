import * as z from "zod";
import type { SecretSetting, SettingsContext } from "../../core/settings.js";
import type { CommonSettings, SettingsShape } from "../provider.js";
import type { Http } from "../runtime/http.js";
import { type Login, revealSetting } from "../runtime/login.js";
import { type AccessToken, metadataToken, requestGrant, tokenIn } from "../runtime/oauth.js";
import { address, ambient, requireAmbient, text } from "../setting-types.js";
import { Variables } from "../variables.js";
import { AZURE_LOGINS, ambientToken } from "./ambient.js";
import { activeCloud } from "./cloud.js";

export const DEFAULT_AUTHORITY = "https://login.microsoftonline.com";
const TENANT = /^[a-z0-9][a-z0-9.-]{0,252}$/i;

export interface AzureLogin {
  readonly credentials?: {
    readonly tenant_id: string;
    readonly client_id: string;
    readonly client_secret: SecretSetting;
  };
  readonly authority?: string;
  readonly metadata_url?: string;
  readonly ambient?: boolean;
}

export interface AzureTokenRequest {
  readonly http: Http;
  /** Where the token will be used. */
  readonly endpoint: string;
  readonly scope: string;
  /** Another tenant than the login's own. */
  readonly tenant?: string;
  readonly login: Login | undefined;
  readonly signal: AbortSignal;
}

interface Application {
  readonly tenant: string;
  readonly client_id: string;
  readonly client_secret: string;
}

export function azureLoginSettings({ secret }: SettingsContext): SettingsShape<AzureLogin> {
  const tenant_id = text.regex(TENANT, "must be a tenant's id or domain");
  return {
    credentials: z
      .strictObject({ tenant_id, client_id: text, client_secret: secret })
      .describe("Default: AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET."),
    authority: address.describe(`Where keyward logs in. Default: ${DEFAULT_AUTHORITY}.`),
    metadata_url: address.describe("A metadata service's token address. Default: NOETL_AZURE_IMDS_TOKEN_URL."),
    ambient,
  };
}

export function azureLoginDefaults(
  context: SettingsContext,
): AzureLogin & Partial<CommonSettings> & { dns_suffix?: string } {
  const variables = new Variables(context);
  const tenant_id = variables.text("AZURE_TENANT_ID");
  const client_id = variables.text("AZURE_CLIENT_ID");
  const client_secret = variables.secret("AZURE_CLIENT_SECRET");
  const cloud = activeCloud(variables);
  return {
    ...cloud,
    network: variables.networkWithAllProxy,
    credentials: tenant_id && client_id && client_secret ? { tenant_id, client_id, client_secret } : undefined,
    authority: variables.address("NOETL_AZURE_AAD_HOST", "AZURE_AUTHORITY_HOST") ?? cloud.authority,
    metadata_url: variables.address("NOETL_AZURE_IMDS_TOKEN_URL"),
  };
}

export async function requestToken(settings: AzureLogin, request: AzureTokenRequest): Promise<AccessToken> {
  const { http, scope, signal } = request;
  const application = applicationOf(settings, request);
  if (application) {
    const { tenant, ...client } = application;
    const url = `${settings.authority ?? DEFAULT_AUTHORITY}/${request.tenant ?? tenant}/oauth2/v2.0/token`;
    return tokenIn(await requestGrant(http, url, { grant_type: "client_credentials", ...client, scope }, signal));
  }
  // A managed identity has one tenant, and its metadata service would not notice being asked for another.
  if (settings.metadata_url && request.tenant === undefined) {
    const url = new URL(settings.metadata_url);
    url.searchParams.set("api-version", "2018-02-01");
    url.searchParams.set("resource", scope.replace(/\/\.default$/, ""));
    return metadataToken(http, url.href, { Metadata: "true" }, signal);
  }
  requireAmbient(settings.ambient, request.endpoint, AZURE_LOGINS);
  return ambientToken(http, { scope, signal, authority: settings.authority, tenant: request.tenant });
}

function applicationOf({ credentials }: AzureLogin, { login, tenant }: AzureTokenRequest): Application | undefined {
  if (!login) {
    if (!credentials) return undefined;
    const { tenant_id, client_id, client_secret } = credentials;
    return { tenant: tenant_id, client_id, client_secret: revealSetting(client_secret) };
  }
  const [tenant_id = tenant ?? "", client_id, client_secret] = ["tenant_id", "client_id", "client_secret"].map((name) =>
    login.revealField(name),
  );
  if (TENANT.test(tenant_id) && client_id && client_secret) return { tenant: tenant_id, client_id, client_secret };
  throw login.unusable("a `tenant_id`, a `client_id` and a `client_secret`");
}
