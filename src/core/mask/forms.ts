import { unescape } from "node:querystring";
import { VerbatimNumber, type VerbatimJson, parseVerbatim } from "../json.js";
import type { Secret } from "../secret.js";
import { type SecretForm, encodedForms, encodedJsonForms, escapedForms } from "./encodings.js";
import { SHORTEST_PATTERN } from "./matcher.js";

/** A shorter line of a multi-line secret is more likely its syntax than its substance. */
const SHORTEST_LINE = 8;

const CONNECTION_FACT =
  /^(?:(?:db|pg|sf|nats)_?)?(?:host|hostname|port|user|username|database|dbname|db|name|schema|sslmode|ssl|tls|region|url_style|account|warehouse|role|type|project|project_id|client_id|client_email|token_type|scope|scopes|header|header_name|auth_uri|token_uri|auth_provider_x509_cert_url|universe_domain)$/i;
const PEM_ARMOUR = /^-----(?:BEGIN|END) [A-Z\d ]+-----$/;

/** What a longer value holds that is a secret by itself. */
const INNER_SECRETS = [
  /^[a-z][a-z\d+.:-]*:\/\/[^:/@\s]*:([^/\s]+)@/gi,
  /^(?:bearer|basic|token) (\S+)$/gi,
  /(?:^|[\s;?&])(?:password|pwd|token|secret|api_?key|accountkey|sig)=([^\s;&]+)/gi,
];

const formsBySecret = new WeakMap<Secret, readonly SecretForm[]>();

/** Whether a key names where or as whom to connect, which is shown, rather than the proof. */
export function isConnectionFact(key: string): boolean {
  return CONNECTION_FACT.test(key);
}

/** Masking `true` or `null` would hide nothing and blank much. */
export function isJsonConstant(secret: Secret): boolean {
  return secret.structured && /^(?:true|false|null)$/.test(secret.revealText());
}

/** Every spelling to mask. There is none for a value that is too short. */
export function formsOf(secret: Secret): readonly SecretForm[] {
  let forms = formsBySecret.get(secret);
  if (!forms) {
    const all = isJsonConstant(secret)
      ? []
      : secret.isText
        ? formsOfText(secret.revealText())
        : formsOfBytes(secret.reveal());
    forms = [...new Set(all)].filter((form) => form.length >= SHORTEST_PATTERN);
    formsBySecret.set(secret, forms);
  }
  return forms;
}

function formsOfBytes(bytes: Buffer): SecretForm[] {
  return bytes.length < SHORTEST_PATTERN ? [] : [...escapedForms(bytes), ...encodedForms(bytes)];
}

function formsOfText(text: string): SecretForm[] {
  const trimmed = text.trim();
  if (Buffer.byteLength(trimmed) < SHORTEST_PATTERN) return [];
  // The whitespace around a value is no secret, so the line break after it stays in the output.
  const padded = text === trimmed ? [] : encodedForms(Buffer.from(text));
  const whole = [...formsOfBytes(Buffer.from(trimmed)), ...padded, ...encodedJsonForms(trimmed)];
  const json = /^[[{"]/.test(trimmed) ? parseVerbatim(trimmed) : undefined;
  if (json !== undefined) return [...whole, ...fieldsOf(json).flatMap(formsOfText)];
  const inner = INNER_SECRETS.flatMap((pattern) => [...trimmed.matchAll(pattern)].map((match) => match[1] ?? ""));
  return [
    ...whole,
    ...inner.flatMap((part) => [part, unescape(part)]).flatMap((part) => formsOfBytes(Buffer.from(part))),
    ...linesOf(trimmed).flatMap((line) => escapedForms(Buffer.from(line))),
  ];
}

function fieldsOf(json: VerbatimJson): string[] {
  if (json === null || typeof json === "boolean") return [];
  if (json instanceof VerbatimNumber) return [json.digits];
  if (typeof json !== "object") return [String(json)];
  const isShown = (key: string, value: VerbatimJson): boolean => typeof value !== "object" && isConnectionFact(key);
  return Object.entries<VerbatimJson>(json as Record<string, VerbatimJson>).flatMap(([key, value]) =>
    isShown(key, value) ? [] : fieldsOf(value),
  );
}

function linesOf(text: string): string[] {
  const lines = text.split(/[\r\n]+/).map((line) => line.trim());
  if (lines.length === 1) return [];
  return lines.filter((line) => line.length >= SHORTEST_LINE && /[\p{L}\p{N}]/u.test(line) && !PEM_ARMOUR.test(line));
}
