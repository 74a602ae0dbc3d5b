import { KeywardError } from "../../core/errors.js";
import { isObject, parseJson } from "../../core/json.js";
import { isLoopbackUrl } from "../../core/loopback.js";
import { Secret } from "../../core/secret.js";
import type { SecretSetting, SettingsContext } from "../../core/settings.js";
import { missingSetting } from "../failure.js";
import type { SettingsShape } from "../provider.js";
import type { Http } from "../runtime/http.js";
import { Login, revealSetting, revealToken } from "../runtime/login.js";
import { type AccessToken, metadataToken } from "../runtime/oauth.js";
import { address, ambient, requireAmbient } from "../setting-types.js";
import { Variables } from "../variables.js";
import { CLOUD_PLATFORM, GOOGLE_LOGINS, accessToken, libraryToken, tokenEndpoint } from "./tokens.js";

export interface GoogleLogin {
  readonly credentials?: SecretSetting;
  readonly access_token?: SecretSetting;
  readonly token?: SecretSetting;
  readonly metadata_url?: string;
  readonly ambient?: boolean;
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
  };
}

export function googleLoginDefaults(context: SettingsContext): GoogleLogin {
  const variables = new Variables(context);
  return {
    credentials: variables.secretFile("GOOGLE_APPLICATION_CREDENTIALS"),
    metadata_url: variables.address("NOETL_GCP_METADATA_TOKEN_URL"),
  };
}

export async function logIn(
  settings: GoogleLogin,
  { http, endpoint, login, signal }: { http: Http; endpoint: string; login?: Login; signal: AbortSignal },
): Promise<AccessToken> {
  if (login) {
    checkTokenEndpoint(login, endpoint);
    return accessToken(http, login, [CLOUD_PLATFORM], signal);
  }
  const fixed = settings.access_token ?? settings.token;
  if (fixed) return { token: new Secret(revealToken(fixed)) };
  if (settings.metadata_url) return metadataToken(http, settings.metadata_url, { "Metadata-Flavor": "Google" }, signal);
  if (settings.credentials) return keyFileToken(http, revealSetting(settings.credentials), signal);
  requireAmbient(settings.ambient, endpoint, GOOGLE_LOGINS);
  return libraryToken([CLOUD_PLATFORM]);
}

/** A playbook can make up a login. Its `token_uri` must not be a way round destinations and the address guard. */
function checkTokenEndpoint(login: Login, endpoint: string): void {
  const url = tokenEndpoint(login);
  const hosts = [...TOKEN_HOSTS, new URL(endpoint).hostname];
  if (hosts.includes(URL.parse(url)?.hostname ?? "") || (isLoopbackUrl(url) && isLoopbackUrl(endpoint))) return;
  const message = "The login's `token_uri` is neither Google's nor on the provider's own host.";
  throw new KeywardError("invalid_value", message, "Use the key as Google issued it.");
}

function keyFileToken(http: Http, text: string, signal: AbortSignal): Promise<AccessToken> {
  const key = parseJson(text);
  if (!isObject(key)) {
    throw missingSetting(
      "`credentials` is not the JSON of a key file.",
      "For a path, write `credentials: {file: PATH}`.",
    );
  }
  const isFederated = typeof key.type === "string" && /^(external_account|impersonated_)/.test(key.type);
  if (isFederated) return libraryToken([CLOUD_PLATFORM], key);
  return accessToken(http, new Login({ name: "credentials", value: new Secret(text) }), [CLOUD_PLATFORM], signal);
}
