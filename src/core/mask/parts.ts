import { unescape } from "node:querystring";
import { type Json, isObject } from "../json.js";

/** A shorter line of a multi-line secret is more likely its syntax than its substance. */
const SHORTEST_LINE = 8;

const FACTS =
  "host|hostname|port|user|username|database|dbname|db|name|schema|sslmode|ssl|tls|region|url_style|account|warehouse|role|type|project|project_id|client_id|client_email|token_type|scope|scopes|header|header_name|auth_uri|token_uri|auth_provider_x509_cert_url|universe_domain";
const CONNECTION_FACT = new RegExp(`^(?:(?:db|pg|sf|nats)_?)?(?:${FACTS})$`, "i");
/** A variable's name may have any prefix, as `REDIS_HOST` does. */
const FACT_VARIABLE = new RegExp(`(?:^|_|^pg)(?:${FACTS})$`, "i");
const PEM_ARMOUR = /^-----(?:BEGIN|END) [A-Z\d ]+-----$/;

// Every repetition that can fail late is bounded, so that no pattern is quadratic in the text.
const SECRET_NAME = String.raw`(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|sig|signature|credentials?|auth|[?&]code)["']?`;
const QUOTED = String.raw`"(?:[^"\\]|\\.|""){1,8192}"(?!")|'(?:[^'\\]|\\.|''){1,8192}'(?!')|\{(?:[^}]|\}\}){1,1024}\}(?!\})`;
/** Which character ends a bare value depends on the format, so each is tried. */
const BARE_VALUES = [String.raw`[^\s;&,]+`, String.raw`[^\s;&]+`, String.raw`\S+`, String.raw`[^\r\n;]+`];

const LOGINS = [
  // A URL's password, also one with a `/` or `@` that should have been escaped.
  /:\/\/[^:/\s]{0,256}:([^/\s]{1,8192})@/g,
  /:\/\/[^:/@\s]{0,256}:([^\s@]{1,1024})@/g,
  // A token in place of a URL's user.
  /\b(?:https?|wss?|nats|tls|rediss?):\/\/([^:/@\s]{1,8192})(?::(?:x|x-oauth-basic)?)?@/gi,
  ...BARE_VALUES.map((bare) => new RegExp(String.raw`${SECRET_NAME}(?: ?= ?|: )(${QUOTED}|${bare})`, "gi")),
];
const CREDENTIALS = [
  ...LOGINS,
  // Go's `user:password@tcp(host)` and Oracle's `user/password@host`.
  /(?:^|[=:])[\w.-]{1,128}[:/](?!\/)([^\s/]{1,1024})@/gm,
  /\b(?:bearer|basic|token) ([^\s"']+)["']?$/gim,
];
/** Narrower than `CREDENTIALS`, which also finds a part of the user `oidc:ann@example.com` or the name `Token service`. */
const SIGNS_OF_LOGIN = [...LOGINS, /@(?:tcp|unix)\(/, /\b(?:bearer|basic) \S{8}/i];
const URL_WITH_PATH = /:\/\/[^\s/?]{0,256}([/?]\S+)/g;
const VARIABLE = new RegExp(String.raw`^(?:export )?([\w.-]{1,128}) ?= ?(${QUOTED}|\S+)`, "gm");

/** Whether a key names where or as whom to connect, which is shown, rather than the proof. */
export function isConnectionFact(key: string): boolean {
  return CONNECTION_FACT.test(key);
}

/** Whether a value under this key is shown. A key such as `database` may as well hold a mapping or a whole login. */
export function isShownFact(key: string, value: Json): boolean {
  return (
    isConnectionFact(key) &&
    [value].flat().every((item) => !Array.isArray(item) && !isObject(item) && !holdsLogin(String(item)))
  );
}

export function holdsLogin(text: string): boolean {
  return /[:=@ ]/.test(text) && SIGNS_OF_LOGIN.some((pattern) => text.search(pattern) >= 0);
}

/** The credentials inside a URL, a connection string, a header or the text of a `.env` file. */
export function credentialsIn(text: string): Set<string> {
  const named = CREDENTIALS.flatMap((pattern) => Array.from(text.matchAll(pattern), ([, part = ""]) => part));
  const inPaths = Array.from(text.matchAll(URL_WITH_PATH), ([, path = ""]) => path.split(/[/?&=#:"']/))
    .flat()
    .filter((part) => part.length >= 20 && looksRandom(part));
  const inVariables = Array.from(text.matchAll(VARIABLE), ([, name = "", value = ""]) =>
    !FACT_VARIABLE.test(name) && !value.includes("://") && looksRandom(value) ? value : "",
  );
  const parts = [...named, ...inPaths, ...inVariables].flatMap(unquoted);
  return new Set(
    parts.flatMap((part) => [part, unescape(part)]).filter((part) => !/^(?:true|false|null)$/i.test(part)),
  );
}

/** The values in a JSON secret, but for its connection facts. */
export function fieldsOf(json: Json): string[] {
  if (json === null || typeof json === "boolean") return [];
  if (Array.isArray(json)) return json.flatMap(fieldsOf);
  if (!isObject(json)) return [String(json)];
  return Object.entries(json).flatMap(([key, value]) =>
    !Array.isArray(value) && isShownFact(key, value) ? [] : fieldsOf(value),
  );
}

export function linesOf(text: string): string[] {
  const lines = text.split(/[\r\n]+/).map((line) => line.trim());
  if (lines.length === 1) return [];
  return lines.filter((line) => line.length >= SHORTEST_LINE && /[\p{L}\p{N}]/u.test(line) && !PEM_ARMOUR.test(line));
}

/** Tells a credential under an unknown name from a setting such as `production` or `3600`. */
function looksRandom(value: string): boolean {
  return value.length >= 16 || (value.length >= 8 && /\d/.test(value) && /[a-z]/i.test(value));
}

/** A quoted value as it is written, and as each kind of escape reads. */
function unquoted(value: string): string[] {
  if (!/^(?:".*"|'.*'|\{.*\})$/s.test(value)) return [value.trim()];
  const [inside, quote] = [value.slice(1, -1), value.slice(-1)];
  return [inside, inside.replace(/\\(.)/g, "$1"), inside.replaceAll(quote + quote, quote)];
}
