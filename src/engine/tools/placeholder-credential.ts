import { unescape } from "node:querystring";
import type { Credential } from "../../core/credential.js";
import { parseDestination } from "../../core/destination.js";
import { mapValues, stringifyJson } from "../../core/json.js";
import { isJsonConstant } from "../../core/mask/forms.js";
import { isConnectionFact } from "../../core/mask/parts.js";
import { Secret } from "../../core/secret.js";
import { allowsDestination } from "../../egress/destinations.js";
import { type WithheldValues, newPlaceholder } from "../../egress/placeholders.js";
import { credentialText, keysOf } from "./credentials.js";
import { credentialParts } from "./postgres/login.js";

const AWS_KEY_ID = ["access_key_id", "aws_access_key_id", "key_id"];
const AWS_SECRET = ["secret_access_key", "aws_secret_access_key", "secret_key", "secret"];
const AWS_SESSION = ["session_token", "aws_session_token"];

const POSTGRES_URL = /^\s*postgres(ql)?:\/\//;
const POSTGRES_KEYWORDS = /^\s*host\s*=\s*[^\s;&]+\s/;
const KEYWORD = /\b(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s\\]|\\.)*))/gs;
const SHOWN_PARAMETERS =
  /^(host|hostaddr|port|user|dbname|sslmode|options|application_name|client_encoding|connect_timeout|keepalives\w*|target_session_attrs)$/;
/** A longer user name in a URL is taken for a token, as in `https://TOKEN:x@host`. */
const LONGEST_USER_NAME = 15;
/** These concern the connection that keyward makes, and not the one that code makes to keyward. */
const TLS_PARAMETERS = /^(ssl(?!mode)\w+|channel_binding|require_auth|scram_\w+|oauth_\w+)$/;

export interface SplitOptions {
  /** The certificate, in PEM, that signs keyward's answers to code. */
  readonly authority: string;
  /** False where the playbook chose which secret goes under which key, so that `user` may hold a password. */
  readonly trustsKeyNames: boolean;
}

/**
 * Splits a credential into the copy that code gets and the values that keyward keeps. The copy has the same keys.
 * What says where or as whom to connect stays as it is, and so does what the entry calls `public`.
 */
export function splitCredential(
  credential: Credential,
  { authority, trustsKeyNames }: SplitOptions,
): { shown: Credential; withheld: WithheldValues } {
  const values = new Map<string, Secret>();
  const hide = (value: Secret | string): string => {
    const placeholder = newPlaceholder();
    values.set(placeholder, typeof value === "string" ? new Secret(value) : value);
    return placeholder;
  };
  const hideValue = (secret: Secret): Secret =>
    new Secret(
      (secret.isText ? withPlaceholderInside(secret.revealText(), credential, hide) : undefined) ?? hide(secret),
    );

  const aws = awsKeyOf(credential);
  const keys = keysOf(credential);
  const shownKeys = mapValues(keys, (secret, key) => {
    if (aws && AWS_KEY_ID.includes(key)) return new Secret(aws.placeholder);
    // It stands for no value, so no request can carry the secret key.
    if (aws && AWS_SECRET.includes(key)) return new Secret(newPlaceholder());
    if (!trustsKeyNames) return isPartOfDestination(secret, credential) ? secret : hideValue(secret);
    if (key === "sslmode") return new Secret(sslModeForCode(secret.revealText()));
    if (key === "ssl_ca" || key === "sslrootcert") return new Secret(authority);
    const isShown =
      isConnectionFact(key) || credential.publicKeys.includes(key) || isJsonConstant(secret) || secret.byteLength === 0;
    return isShown ? secret : hideValue(secret);
  });

  const { value } = credential;
  const asJson = (): Secret =>
    new Secret(stringifyJson(mapValues(shownKeys, (secret) => secret.revealVerbatim())), (value as Secret).structured);
  const shown = value instanceof Secret ? (Object.keys(keys).length > 0 ? asJson() : hideValue(value)) : shownKeys;
  return {
    shown: { ...credential, value: shown, ingredients: undefined },
    withheld: { values, aws, postgres: () => postgresTls(credential) },
  };
}

function isPartOfDestination(secret: Secret, { destinations }: Credential): boolean {
  const parts = destinations
    .flat()
    .flatMap((text) => parseDestination(text) ?? [])
    .flatMap(({ host, port }) => [host, port]);
  return secret.isText && parts.includes(secret.revealText());
}

function awsKeyOf(credential: Credential): WithheldValues["aws"] {
  const [accessKeyId, secretAccessKey, sessionToken] = [AWS_KEY_ID, AWS_SECRET, AWS_SESSION].map((names) =>
    credentialText(credential, ...names),
  );
  // `key_id` and `secret` alone may as well be a login for Basic.
  const isAws =
    /^(aws|s3|gcs|gcs_hmac|hmac)$/.test(credential.type ?? "") ||
    credentialText(credential, ...AWS_KEY_ID.slice(0, 2)) !== undefined;
  if (!isAws || accessKeyId === undefined || secretAccessKey === undefined) return undefined;
  return { placeholder: newPlaceholder(), key: { accessKeyId, secretAccessKey, sessionToken } };
}

function postgresTls(credential: Credential): ReturnType<WithheldValues["postgres"]> {
  const parts = credentialParts(credential);
  const { ca, cert, key } = parts;
  const sslmode = parts.sslmode?.trim().toLowerCase() ?? (ca === undefined ? "prefer" : "verify-full");
  return { sslmode: sslmode === "require" && ca !== undefined ? "verify-ca" : sslmode, ca, cert, key };
}

/** keyward verifies the server. Code has only keyward to talk to, and libpq would look for a file to verify it by. */
function sslModeForCode(sslmode: string): string {
  return sslmode.replace(/^\s*verify-\w+\s*$/i, "require");
}

/** An address or a connection string that still leads to its server. Undefined for any other text. */
function withPlaceholderInside(
  text: string,
  credential: Credential,
  hide: (value: string) => string,
): string | undefined {
  const parameter = (name: string, value: string): string | undefined => {
    if (TLS_PARAMETERS.test(name)) return undefined;
    if (!SHOWN_PARAMETERS.test(name) || /[&;]/.test(value)) return hide(value);
    return name === "sslmode" ? sslModeForCode(value) : value;
  };
  if (POSTGRES_KEYWORDS.test(text)) {
    const pairs = [...text.matchAll(KEYWORD)].flatMap(([, name = "", quoted, bare = ""]) => {
      const value = parameter(name, (quoted ?? bare).replace(/\\(.)/gs, "$1"));
      return value === undefined ? [] : [`${name}='${value.replace(/['\\]/g, "\\$&")}'`];
    });
    return pairs.join(" ");
  }

  const url = URL.parse(text);
  if (!url?.hostname || url.hash || !allowsDestination(credential, url)) return undefined;
  if (POSTGRES_URL.test(text)) {
    if (url.password) url.password = hide(unescape(url.password));
    const pairs = url.search
      .slice(1)
      .split("&")
      .filter(Boolean)
      .map((pair) => pair.split(/=(.*)/s).map((part) => unescape(part)));
    url.search = pairs
      .flatMap(([name = "", written = ""]) => {
        const value = parameter(name, written);
        return value === undefined ? [] : [`${encodeURIComponent(name)}=${encodeURIComponent(value)}`];
      })
      .join("&");
    return url.href;
  }
  // Without a login, the secret in a URL is its path or its query, as in a webhook's.
  if (url.search || (!url.username && !url.password && url.pathname.length > 1)) return undefined;
  if (!url.username && !url.password) return text;
  if (!url.password || url.username.length > LONGEST_USER_NAME) url.username = hide(unescape(url.username));
  if (url.password) url.password = hide(unescape(url.password));
  return url.href;
}
