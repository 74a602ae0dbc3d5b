import { unescape } from "node:querystring";
import type { CarriedCredential, Credential } from "../../core/credential.js";
import { parseDestination } from "../../core/destination.js";
import { type Json, isObject, mapValues, stringifyJson } from "../../core/json.js";
import { isJsonConstant } from "../../core/mask/forms.js";
import { isShownKey } from "../../core/mask/masker.js";
import { Secret } from "../../core/secret.js";
import { allowsDestination } from "../../egress/destinations.js";
import { type PostgresTls, RelayError, type WithheldValues, newPlaceholder } from "../../egress/placeholders.js";
import { credentialText, keysOf } from "./credentials.js";
import { ToolError } from "./errors.js";
import { isPostgresUrl } from "./postgres/connection-string.js";
import { libpqParameters, offHostMode, tlsOf } from "./postgres/login.js";
import { credentialParts } from "./postgres/parameters.js";

const AWS_KEY_ID = ["access_key_id", "aws_access_key_id", "key_id"];
const AWS_SECRET = ["secret_access_key", "aws_secret_access_key", "secret_key", "secret"];
const AWS_SESSION = ["session_token", "aws_session_token"];

/** These concern the connection that keyward makes to a server, and not the one that code makes to keyward. */
const TLS_KEY = /^(ssl_ca|sslrootcert|ssl_cert|ssl_key|sslpassword|channel_binding)$/;

/** libpq's settings, which are shown if their value looks like a setting. */
const SETTINGS = new Map([
  ["options", /^\s*(-c|--)\s*[\w.]+=/],
  ["connect_timeout", /^\d{1,3}$/],
  ["target_session_attrs", /^(any|primary|(prefer-)?standby|read-(write|only))$/],
]);

/** A URL's user name is taken for a token if it is longer than this, or if its password is only a filler. */
const LONGEST_USER_NAME = 15;
const FILLER_PASSWORD = /^(|x|x-oauth-basic|api_token)$/i;

type Hide = (value: Secret | string) => string;

/**
 * Splits a credential into the copy that code gets and the values that keyward keeps. The copy has the same keys.
 * What says where or as whom to connect stays as it is, and so does what the entry calls `public`.
 */
export function splitCredential(
  credential: Credential,
  carried: readonly CarriedCredential[] = [credential],
): { shown: Credential; withheld: WithheldValues } {
  const values = new Map<string, Secret>();
  const hide: Hide = (value) => {
    const placeholder = newPlaceholder();
    values.set(placeholder, typeof value === "string" ? new Secret(value) : value);
    return placeholder;
  };
  const hideInside = (json: Json): Json => {
    if (Array.isArray(json)) return json.map(hideInside);
    if (!isObject(json)) return hideValue(Secret.fromJson(json)).revealJson();
    return mapValues(json, (item, key) => (isShownKey(key, Secret.fromJson(item), []) ? item : hideInside(item)));
  };
  const hideValue = (secret: Secret): Secret => {
    const text = secret.isText ? secret.revealText() : "";
    if (isJsonConstant(secret) || secret.byteLength === 0 || namesDestination(text, credential)) return secret;
    if (secret.structured && /^[[{]/.test(text)) return Secret.fromJson(hideInside(secret.revealJson()));
    return new Secret(
      connectionStringForCode(text, credential, hide) ?? urlForCode(text, credential, hide) ?? hide(secret),
    );
  };

  const aws = awsKeyOf(credential);
  const keys = keysOf(credential);
  const shownKeys = mapValues(keys, (secret, key) => {
    if (aws && AWS_KEY_ID.includes(key)) return new Secret(aws.placeholder);
    // It stands for no value, so no request can carry the secret key.
    if (aws && AWS_SECRET.includes(key)) return new Secret(newPlaceholder());
    if (TLS_KEY.test(key)) return new Secret("");
    if (key === "sslmode") return new Secret(sslModeForCode(secret.revealText()));
    const isSetting = SETTINGS.get(key)?.test(secret.reveal().toString()) ?? false;
    return isSetting || isShownKey(key, secret, credential.publicKeys) ? secret : hideValue(secret);
  });

  const { value } = credential;
  const asJson = ({ structured }: Secret): Secret =>
    new Secret(stringifyJson(mapValues(shownKeys, (secret) => secret.revealJson())), structured);
  const shown = value instanceof Secret ? (Object.keys(keys).length > 0 ? asJson(value) : hideValue(value)) : shownKeys;
  return {
    shown: { ...credential, value: shown, ingredients: undefined },
    withheld: { values, aws, postgres: () => postgresTls(credential, carried) },
  };
}

function awsKeyOf(credential: Credential): WithheldValues["aws"] {
  const [accessKeyId, secretAccessKey, sessionToken] = [AWS_KEY_ID, AWS_SECRET, AWS_SESSION].map((names) =>
    credentialText(credential, ...names),
  );
  // `key_id` and `secret` alone may as well be a login for Basic.
  const isAws =
    /^(aws|s3|gcs|gcs_hmac|hmac)$/.test(credential.type ?? "") ||
    credentialText(credential, "access_key_id", "aws_access_key_id") !== undefined;
  if (!isAws || accessKeyId === undefined || secretAccessKey === undefined) return undefined;
  return { placeholder: newPlaceholder(), key: { accessKeyId, secretAccessKey, sessionToken } };
}

function postgresTls(credential: Credential, carried: readonly CarriedCredential[]): PostgresTls {
  try {
    const { sslmode, channel_binding: channelBinding } = libpqParameters(credential);
    const files = tlsOf(credentialParts(credential));
    return { sslmode, offHostMode: offHostMode(carried, files.ca?.toString()), channelBinding, files };
  } catch (error) {
    throw error instanceof ToolError ? new RelayError(`\`${credential.name}\`: ${error.message}`) : error;
  }
}

/** keyward verifies the server. Code has only keyward to talk to, and libpq would look for a file to verify it by. */
function sslModeForCode(sslmode: string): string {
  return sslmode.replace(/^\s*verify[\w-]+\s*$/i, "require");
}

/** A PostgreSQL connection string with a placeholder as its password. Undefined for any other text. */
function connectionStringForCode(text: string, credential: Credential, hide: Hide): string | undefined {
  let parameters: ReturnType<typeof libpqParameters>;
  try {
    parameters = libpqParameters({ ...credential, value: { dsn: new Secret(text) } });
  } catch {
    return undefined;
  }
  const { host, port, user, password, database, sslmode, ...rest } = parameters;
  if (host === undefined) return undefined;
  const login = { user, password: password && hide(password) };
  const settings = { ...rest, channel_binding: undefined, sslmode: sslmode && sslModeForCode(sslmode) };
  const pairs = (all: typeof parameters, write: (value: string) => string): string[] =>
    Object.entries(all).flatMap(([name, value]) => (value === undefined ? [] : [`${name}=${write(value)}`]));
  if (!isPostgresUrl(text)) {
    const quote = (value: string): string => `'${value.replace(/['\\]/g, "\\$&")}'`;
    return pairs({ host, port, dbname: database, ...login, ...settings }, quote).join(" ");
  }
  const [scheme = ""] = text.trim().split("//");
  const isJdbc = /^jdbc:/i.test(scheme);
  const userInfo =
    isJdbc || !(user ?? password) ? "" : `${encodeURIComponent(user ?? "")}${password ? `:${login.password}` : ""}@`;
  const server = (host.includes(":") ? `[${host}]` : host) + (port ? `:${port}` : "");
  const query = pairs({ ...(isJdbc && login), ...settings }, encodeURIComponent).join("&");
  return `${scheme}//${userInfo}${server}/${encodeURIComponent(database ?? "")}${query && `?${query}`}`;
}

/** Whether the text is the host of a destination, with or without its port, as an `endpoint` or a `server` is. */
function namesDestination(text: string, { destinations }: Credential): boolean {
  return destinations.flat().some((destination) => {
    const { host, port } = parseDestination(destination) ?? {};
    return [host, `${host}:${port}`].includes(text.toLowerCase());
  });
}

/** The URL of one of its destinations, with placeholders as its login. Undefined for any other text. */
function urlForCode(text: string, credential: Credential, hide: Hide): string | undefined {
  const url = URL.parse(text);
  if (!url?.hostname || url.search || url.hash || !allowsDestination(credential, url)) return undefined;
  // Without a login, the secret in a URL is its path, as in a webhook's.
  if (!url.username && !url.password) return url.pathname.length > 1 ? undefined : text;
  if (FILLER_PASSWORD.test(url.password) || url.username.length > LONGEST_USER_NAME)
    url.username = hide(unescape(url.username));
  if (url.password) url.password = hide(unescape(url.password));
  return url.href;
}
