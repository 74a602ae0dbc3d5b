import { type KeyObject, createPrivateKey } from "node:crypto";
import { type JsonObject, isObject, stringifyJson } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { ProviderFailure, garbled } from "../failure.js";
import { type HttpRequest, type Sender, replyObject } from "../runtime/http.js";
import type { Login } from "../runtime/login.js";
import { type AccessToken, requestGrant, tokenIn } from "../runtime/oauth.js";
import { failureInText } from "../runtime/program.js";
import { LoginTransport, NO_IDENTITY, identityHint } from "../runtime/sdk-login.js";

export const CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform";
export const GOOGLE_LOGINS = "the provider's `credentials` or `access_token`";

const GOOGLE_HINT = identityHint("gcloud auth application-default login", GOOGLE_LOGINS);
const ASSERTION_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const KEY_FORMS = "a service-account key, or a `client_id`, `client_secret` and `refresh_token`";

/** A stored credential may keep the key file whole in one field. */
function keyIn(login: Login): Login {
  return login.nested("service_account_json", "service_account_info", "service_account_key") ?? login;
}

export function tokenEndpoint(login: Login): string {
  return keyIn(login).revealField("token_uri") ?? "https://oauth2.googleapis.com/token";
}

/**
 * The two grants are spelt out here because Google's library ignores a key's `token_uri`, takes no deadline,
 * and would run the command or read the file that an `external_account` credential from a playbook names.
 */
export async function accessToken(
  http: Sender,
  login: Login,
  scopes: readonly string[],
  signal: AbortSignal,
): Promise<AccessToken> {
  const form = await grantFor(login, { scope: scopes.join(" ") });
  if (form) return tokenIn(await requestGrant(http, tokenEndpoint(login), form, signal));
  const token = login.revealToken();
  if (token === undefined) throw login.unusable(`${KEY_FORMS}, or an \`access_token\``);
  return { token: new Secret(token) };
}

export async function idToken(http: Sender, login: Login, audience: string, signal: AbortSignal): Promise<AccessToken> {
  const form = await grantFor(login, { target_audience: audience });
  if (!form) throw login.unusable(KEY_FORMS);
  const { id_token } = await requestGrant(http, tokenEndpoint(login), form, signal);
  if (typeof id_token !== "string") throw garbled();
  const { decodeJwt } = await import("jose");
  const { exp } = decodeJwt(id_token);
  if (typeof exp !== "number") throw garbled();
  return { token: new Secret(id_token), expiresAt: exp * 1_000 };
}

/**
 * Application Default Credentials, or the operator's own file of a kind that only Google's library reads.
 * Undefined when the machine has none.
 */
export async function libraryToken(
  http: Sender,
  scopes: readonly string[],
  signal: AbortSignal,
  credentials?: JsonObject,
): Promise<AccessToken | undefined> {
  await silenceGoogle();
  const { GoogleAuth } = await import("google-auth-library");
  const transport = new LoginTransport(http);
  const fetchImplementation = async (url: string | URL | Request, init?: RequestInit): Promise<Response> => {
    const request = new Request(url, { method: init?.method, headers: init?.headers, body: init?.body });
    const body = request.body ? await request.text() : undefined;
    const headers = Object.fromEntries(request.headers);
    const reply = await transport.send({ url: request.url, method: request.method, headers, body, signal });
    return new Response(reply.body, reply);
  };
  // For an X.509 identity the library needs its own transport, which presents the certificate.
  const isX509 = isObject(credentials?.credential_source) && "certificate" in credentials.credential_source;
  const clientOptions = isX509 ? {} : { transporterOptions: { fetchImplementation, retryConfig: { retry: 0 } } };
  try {
    // With a project given, the library does not search for the machine's own.
    const client = await new GoogleAuth({
      scopes: [...scopes],
      // eslint-disable-next-line @typescript-eslint/no-deprecated -- The risk is an untrusted file; this is the operator's.
      credentials,
      clientOptions,
      projectId: "unused",
    }).getClient();
    const { token } = await client.getAccessToken();
    if (!token) throw garbled();
    return { token: new Secret(token), expiresAt: client.credentials.expiry_date ?? undefined };
  } catch (error) {
    if (transport.failure) throw transport.failure;
    if (String(error).includes("Could not load the default credentials")) return undefined;
    // The metadata service is asked by another library, with a transport of its own.
    const { status } = (error as { response?: { status?: number } }).response ?? {};
    const text = status === undefined ? String(error) : `status ${status}`;
    throw failureInText(text, "Google's library gave no login", GOOGLE_HINT);
  }
}

export function noGoogleIdentity(): never {
  throw new ProviderFailure("denied", NO_IDENTITY, { hint: GOOGLE_HINT });
}

/** Asks IAM Credentials, at `url`, for another service account's token. */
export async function impersonate(
  http: Sender,
  request: Pick<HttpRequest, "url" | "headers" | "signal">,
  body: JsonObject,
): Promise<AccessToken> {
  const headers = { ...request.headers, "content-type": "application/json" };
  const reply = await http.send({ ...request, method: "POST", headers, body: stringifyJson(body) });
  const { accessToken, expireTime } = replyObject(reply);
  const expiresAt = typeof expireTime === "string" ? Date.parse(expireTime) : NaN;
  if (typeof accessToken !== "string" || Number.isNaN(expiresAt)) throw garbled();
  return { token: new Secret(accessToken), expiresAt };
}

/** With GOOGLE_SDK_NODE_LOGGING set, Google's libraries print every token and payload. */
export async function silenceGoogle(): Promise<void> {
  const { setBackend } = await import("google-logging-utils");
  setBackend(null);
}

async function grantFor(
  login: Login,
  wanted: { scope: string } | { target_audience: string },
): Promise<Record<string, string> | undefined> {
  const key = keyIn(login);
  const email = key.revealField("client_email");
  if (email !== undefined && key.revealField("private_key") !== undefined) {
    const { SignJWT } = await import("jose");
    const assertion = new SignJWT({ ...wanted, iss: email, aud: tokenEndpoint(login) })
      .setProtectedHeader({ alg: "RS256", typ: "JWT", kid: key.revealField("private_key_id") })
      .setIssuedAt()
      .setExpirationTime("1h");
    return { grant_type: ASSERTION_GRANT, assertion: await assertion.sign(privateKeyOf(key)) };
  }
  const [client_id, client_secret, refresh_token] = ["client_id", "client_secret", "refresh_token"].map((name) =>
    key.revealField(name),
  );
  if (!client_id || !client_secret || !refresh_token) return undefined;
  // A refresh token keeps the scopes that it was issued with.
  return { grant_type: "refresh_token", client_id, client_secret, refresh_token, ...("scope" in wanted ? {} : wanted) };
}

function privateKeyOf(key: Login): KeyObject {
  try {
    // A key pasted from its JSON file often keeps `\n` as two characters.
    const privateKey = createPrivateKey((key.revealField("private_key") ?? "").replaceAll("\\n", "\n"));
    if ((privateKey.asymmetricKeyDetails?.modulusLength ?? 0) >= 2_048) return privateKey;
  } catch {
    // Reported below.
  }
  throw key.unusable("a `private_key` that is an RSA key in PEM form, as in the key file");
}
