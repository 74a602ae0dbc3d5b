import { isUtf8 } from "node:buffer";

/** A form is a spelling of a secret, held as Latin-1 text with one character for each byte. */
export type SecretForm = string;

/** What common encoders leave unescaped besides letters, digits and `-._`, and how they write a space. */
const URL_DIALECTS: readonly (readonly [kept: string, space: string])[] = [
  ["~", "%20"], // RFC 3986
  ["~", "+"], // Python's quote_plus, Go's QueryEscape
  ["~/", "%20"], // Python's quote
  ["~!*'()", "%20"], // encodeURIComponent
  ["~!*'();,/?:@&=+$#", "%20"], // encodeURI
  ["*", "+"], // HTML forms, Java
  ["~$&+=:@", "%20"], // Go's PathEscape
  ["~!$&'()*+,%", "%20"], // the password of a WHATWG URL
];

/** How common escapers of HTML and XML write `"` and `'`. */
const HTML_DIALECTS: readonly (readonly [double: string, single: string])[] = [
  ['"', "'"], // text outside an attribute
  ["&quot;", "'"], // Apache
  ["&quot;", "&#39;"], // Express, Rails
  ["&quot;", "&#x27;"], // Python
  ["&quot;", "&#039;"], // PHP
  ["&quot;", "&apos;"], // XML
  ["&#34;", "&#39;"], // Go, Jinja
];

/** The characters that a kind of quoting changes, and what it writes for each. */
const QUOTINGS: readonly (readonly [special: RegExp, written: string])[] = [
  [/'/g, "''"], // SQL
  [/['\\]/g, "$&$&"], // PostgreSQL's E'' strings
  [/"/g, '""'], // CSV
  [/["\\]/g, "$&$&"], // PostgreSQL's rows
  [/'/g, `'\\''`], // a shell's `set` and `set -x`
  [/'/g, `'"'"'`], // Python's shlex
  [/["$`\\]/g, "\\$&"], // a shell's `export -p`
  [/[ !"$&'()*,;<>?[\\\]^`{|}]/g, "\\$&"], // printf's %q
];

/** The `base64` command and MIME wrap at 76 characters, and OpenSSL at 64. */
const WRAPPED_LINES = [/.{76}(?=.)/g, /.{64}(?=.)/g];

/** The bytes as they are, and as they look inside a URL, a string literal, a page, a command or SQL. */
export function escapedForms(bytes: Buffer): SecretForm[] {
  const raw = bytes.toString("latin1");
  if (!/[^\w.-]/.test(raw)) return [raw];
  const quoted = isUtf8(bytes) ? quotedForms(bytes.toString()) : [];
  const pythonBytes = reprForms(raw).map((form) => form.replace(/[^ -~]/g, (byte) => `\\x${hexOf(byte, 2)}`));
  return [raw, ...urlForms(raw), ...pythonBytes, ...quoted.map((text) => Buffer.from(text).toString("latin1"))];
}

export function encodedForms(bytes: Buffer): SecretForm[] {
  const hex = bytes.toString("hex");
  const padded = bytes.toString("base64");
  const standard = [padded, padded.replace(/=+$/, ""), ...[0, 1, 2].map((shift) => base64Inside(bytes, shift))];
  return [
    hex,
    hex.toUpperCase(),
    ...standard,
    ...standard.map((form) => form.replaceAll("+", "-").replaceAll("/", "_")),
    ...standard.map(encodeURIComponent),
    ...WRAPPED_LINES.flatMap((line) => [padded, base64Inside(bytes, 0)].map((form) => form.replace(line, "$&\n"))),
  ];
}

/** The text as it is, and inside JSON. */
export function plainForms(text: string): SecretForm[] {
  if (!/[^ !#-[\]-~]/.test(text)) return [text];
  const forms = [text, jsonEscaped(text)];
  const isAscii = Buffer.byteLength(text) === text.length;
  return isAscii ? forms : forms.map((form) => Buffer.from(form).toString("latin1"));
}

/** Lower-case hex, and standard base64 at any position, but for up to two bytes at each end. */
export function commonForms(bytes: Buffer): SecretForm[] {
  const wholeGroups = (start: number): SecretForm =>
    bytes.toString("base64", start, bytes.length - ((bytes.length - start) % 3));
  return [bytes.toString("hex"), ...[0, 1, 2].map(wholeGroups)];
}

/** JSON is often encoded whole, as in a JWT or a message's payload. */
export function encodedJsonForms(text: string): SecretForm[] {
  const json = jsonEscaped(text);
  const escaped = new Set([json, asciiOnly(json)].filter((form) => form !== text));
  return [...escaped].flatMap((form) => encodedForms(Buffer.from(form)));
}

/** The base64 digits that depend on these bytes alone, when they start `shift` bytes into a group of three. */
function base64Inside(bytes: Buffer, shift: number): SecretForm {
  const digits = Buffer.concat([Buffer.alloc(shift), bytes]).toString("base64");
  return digits.slice(Math.ceil((shift * 8) / 6), Math.floor(((shift + bytes.length) * 8) / 6));
}

function urlForms(raw: SecretForm): SecretForm[] {
  return URL_DIALECTS.flatMap(([kept, space]) => {
    const lower = raw.replace(/[^\w.-]/g, (byte) => {
      if (byte === " ") return space;
      return kept.includes(byte) ? byte : `%${hexOf(byte, 2)}`;
    });
    return [lower, lower.replace(/%[\da-f]{2}/g, (escape) => escape.toUpperCase())];
  });
}

function quotedForms(text: string): string[] {
  const json = jsonEscaped(text);
  const python = asciiOnly(json);
  const go = json.replace(/[<>&\u2028\u2029]/g, unicodeEscaped);
  const php = python.replaceAll("/", "\\/");
  const markup = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return [
    ...[json, python, go, php].flatMap((form) => [form, jsonEscaped(form)]),
    ...[text, python].flatMap(reprForms),
    ...QUOTINGS.map(([special, written]) => text.replace(special, written)),
    ...HTML_DIALECTS.map(([double, single]) => markup.replaceAll('"', double).replaceAll("'", single)),
    // What becomes of it when a template writes it into a URL's path or query.
    ...["http://host/x", "http://host/?"].map((start) => new URL(start + text).href.slice(start.length)),
  ];
}

/** Python's `repr`, between either kind of quote. */
function reprForms(text: string): string[] {
  const escaped = jsonEscaped(text).replaceAll('\\"', '"');
  return [escaped, escaped.replaceAll("'", "\\'")];
}

function asciiOnly(json: string): string {
  return json.replace(/[^ -~]/g, unicodeEscaped);
}

function jsonEscaped(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

function unicodeEscaped(character: string): string {
  return `\\u${hexOf(character, 4)}`;
}

function hexOf(character: string, width: number): string {
  return character.charCodeAt(0).toString(16).padStart(width, "0");
}
