import { KeywardError } from "../../core/errors.js";
import { isObject, parseJson, stringifyJson } from "../../core/json.js";
import { isLoopbackUrl } from "../../core/loopback.js";
import { Secret } from "../../core/secret.js";
import type { SecretSetting, SettingsContext } from "../../core/settings.js";
import { missingSetting } from "../failure.js";
import type { CommonSettings, SettingsShape } from "../provider.js";
import type { Http } from "../runtime/http.js";
import { Login, revealSetting, revealToken } from "../runtime/login.js";
import { type AccessToken, bearer, metadataToken } from "../runtime/oauth.js";
import { LoginTransport } from "../runtime/sdk-login.js";
import { address, ambient, requireAmbient, text } from "../setting-types.js";
import { Variables } from "../variables.js";
import { Gcloud } from "./gcloud.js";
import {
  CLOUD_PLATFORM,
  GOOGLE_LOGINS,
  accessToken,
  impersonate,
  libraryToken,
  noGoogleIdentity,
  tokenEndpoint,
} from "./tokens.js";

export interface GoogleLogin {
  readonly credentials?: SecretSetting;
  readonly access_token?: SecretSetting;
  readonly token?: SecretSetting;
  readonly metadata_url?: string;
  readonly ambient?: boolean;
  readonly quota_project?: string;
}

interface GoogleToken extends AccessToken {
  /** The one that the login's file names. */
  readonly quotaProject?: string;
}

interface LoginRequest {
  readonly http: Http;
  readonly endpoint: string;
  readonly login?: Login;
  readonly signal: AbortSignal;
}

const TOKEN_HOSTS = ["oauth2.googleapis.com", "accounts.google.com"];

export const GOOGLE_LOGIN_KEYS = ["credentials", "access_token", "token", "metadata_url"];

export function googleLoginSettings({ secret }: SettingsContext): SettingsShape<GoogleLogin> {
  return {
    credentials: secret.describe("The JSON of a key file. Default: the file in GOOGLE_APPLICATION_CREDENTIALS."),
    access_token: secret.describe("An OAuth access token."),
    token: secret.describe("Another name for `access_token`."),
    metadata_url: address.describe("A metadata service's token address. Default: NOETL_GCP_METADATA_TOKEN_URL."),
    ambient,
    quota_project: text.describe("The project that calls are billed to. Default: GOOGLE_CLOUD_QUOTA_PROJECT."),
  };
}

export function googleLoginDefaults(
  context: SettingsContext,
): GoogleLogin & Partial<CommonSettings> & { gcloud: Gcloud } {
  const variables = new Variables(context);
  const gcloud = new Gcloud(variables);
  // gcloud's other values for it, such as CURRENT_PROJECT, are in capitals and name no project.
  const billed = gcloud.property("billing/quota_project")?.match(/^[a-z\d].*/)?.[0];
  return {
    ...gcloud.connection(),
    credentials: variables.secretFile("GOOGLE_APPLICATION_CREDENTIALS"),
    metadata_url: variables.address("NOETL_GCP_METADATA_TOKEN_URL"),
    quota_project: variables.text("GOOGLE_CLOUD_QUOTA_PROJECT") ?? billed,
    gcloud,
  };
}

export async function logIn(settings: GoogleLogin & { gcloud?: Gcloud }, request: LoginRequest): Promise<GoogleToken> {
  const { http, endpoint, login, signal } = request;
  if (login) {
    checkTokenEndpoint(login, endpoint);
    return accessToken(http, login, [CLOUD_PLATFORM], signal);
  }
  const token = await ownToken(settings, request);
  return { ...token, quotaProject: settings.quota_project ?? token.quotaProject };
}

export function headersFor(token: GoogleToken): Record<string, string> {
  return { authorization: bearer(token), ...(token.quotaProject && { "x-goog-user-project": token.quotaProject }) };
}

async function ownToken(settings: GoogleLogin & { gcloud?: Gcloud }, request: LoginRequest): Promise<GoogleToken> {
  const { http, endpoint, signal } = request;
  const fixed = settings.access_token ?? settings.token;
  if (fixed) return { token: new Secret(revealToken(fixed)) };
  if (settings.metadata_url) return metadataToken(http, settings.metadata_url, { "Metadata-Flavor": "Google" }, signal);
  if (settings.credentials) return keyFileToken(revealSetting(settings.credentials), request);
  requireAmbient(settings.ambient, endpoint, GOOGLE_LOGINS);
  const { gcloud } = settings;
  const chosen = gcloud && (await gcloudOverride(gcloud, request));
  if (chosen) return chosen;
  // Google's library looks for this file in the usual place only, and not in CLOUDSDK_CONFIG.
  const saved = gcloud?.fileText("application_default_credentials.json");
  if (saved) return keyFileToken(saved, request);
  const found = await libraryToken(http, [CLOUD_PLATFORM], signal);
  return found ?? (gcloud?.property("core/account") ? gcloud.token(signal) : noGoogleIdentity());
}

/** The login that gcloud has been told to use in place of its active account. */
async function gcloudOverride(gcloud: Gcloud, request: LoginRequest): Promise<GoogleToken | undefined> {
  if (gcloud.property("auth/impersonate_service_account")) return gcloud.token(request.signal);
  const token = gcloud.property("auth/access_token");
  if (token) return { token: new Secret(token) };
  if (gcloud.tokenFile) return { token: new Secret(revealToken(gcloud.tokenFile)) };
  return gcloud.keyFile && keyFileToken(revealSetting(gcloud.keyFile), request);
}

/** A playbook can make up a login. Its `token_uri` must not be a way round destinations and the address guard. */
function checkTokenEndpoint(login: Login, endpoint: string): void {
  const url = tokenEndpoint(login);
  const hosts = [...TOKEN_HOSTS, new URL(endpoint).hostname];
  if (hosts.includes(URL.parse(url)?.hostname ?? "") || (isLoopbackUrl(url) && isLoopbackUrl(endpoint))) return;
  const message = "The login's `token_uri` is neither Google's nor on the provider's own host.";
  throw new KeywardError("invalid_value", message, "Use the key as Google issued it.");
}

async function keyFileToken(text: string, request: LoginRequest): Promise<GoogleToken> {
  const { http, signal } = request;
  const key = parseJson(text);
  if (!isObject(key)) {
    throw missingSetting(
      "`credentials` is not the JSON of a key file.",
      "For a path, write `credentials: {file: PATH}`.",
    );
  }
  const { type, service_account_impersonation_url: url, source_credentials, delegates = [], quota_project_id } = key;
  let token: AccessToken;
  if (typeof type === "string" && type.startsWith("external_account")) {
    token = (await libraryToken(http, [CLOUD_PLATFORM], signal, key)) ?? noGoogleIdentity();
  } else if (type === "impersonated_service_account" && typeof url === "string") {
    // The library would log the source in through its own transport, without keyward's trust store and proxy rules.
    const headers = headersFor(await keyFileToken(stringifyJson(source_credentials ?? null), request));
    const transport = new LoginTransport(http);
    token = await impersonate(transport, { url, headers, signal }, { scope: [CLOUD_PLATFORM], delegates }).catch(
      (error: unknown) => Promise.reject(transport.failure ?? (error as Error)),
    );
  } else {
    const login = new Login({ name: "credentials", value: new Secret(text) });
    token = await accessToken(http, login, [CLOUD_PLATFORM], signal);
  }
  return { ...token, quotaProject: typeof quota_project_id === "string" ? quota_project_id : undefined };
}
