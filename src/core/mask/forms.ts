import { parseVerbatim } from "../json.js";
import type { Secret } from "../secret.js";
import { type SecretForm, commonForms, encodedForms, encodedJsonForms, escapedForms, plainForms } from "./encodings.js";
import { SHORTEST_PATTERN } from "./matcher.js";
import { credentialsIn, fieldsOf, linesOf } from "./parts.js";

/** All spellings together take about a hundred times a secret's size, so a larger one gets only the common ones. */
const LARGEST_FULLY_SPELT = 64 * 1024;

/** Masking `true` or `null` would hide nothing and blank much. */
export function isJsonConstant(secret: Secret): boolean {
  return secret.structured && /^(?:true|false|null)$/.test(secret.revealText());
}

export function isLarge(secret: Secret): boolean {
  return secret.byteLength > LARGEST_FULLY_SPELT;
}

export function isTooShort(secret: Secret): boolean {
  if (isLarge(secret)) return false;
  return (secret.isText ? Buffer.byteLength(secret.revealText().trim()) : secret.byteLength) < SHORTEST_PATTERN;
}

/** Every spelling to mask. There is none for a value that is too short. */
export function formsOf(secret: Secret): readonly SecretForm[] {
  if (isJsonConstant(secret) || isTooShort(secret)) return [];
  const forms = isLarge(secret)
    ? formsOfLarge(secret)
    : secret.isText
      ? formsOfText(secret.revealText())
      : formsOfBytes(secret.reveal());
  return [...new Set(forms)].filter((form) => form.length >= SHORTEST_PATTERN);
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
  const fields = jsonFields(trimmed);
  if (fields) return [...whole, ...fields.flatMap(formsOfText)];
  return [
    ...whole,
    ...[...credentialsIn(trimmed)].flatMap((part) => formsOfBytes(Buffer.from(part))),
    ...linesOf(trimmed).flatMap((line) => escapedForms(Buffer.from(line))),
  ];
}

function formsOfLarge(secret: Secret): SecretForm[] {
  const parts = secret.isText ? partsOf(secret.revealText()).flatMap(plainForms) : [secret.reveal().toString("latin1")];
  return [...parts, ...commonForms(secret.reveal())];
}

/** The text, and each part of it that is a secret by itself. */
function partsOf(text: string): string[] {
  const trimmed = text.trim();
  // Most of the many fields of a large secret are one word, which has no parts.
  if (!/[\s:=@"[]/.test(trimmed)) return [trimmed];
  return [trimmed, ...(jsonFields(trimmed)?.flatMap(partsOf) ?? [...credentialsIn(trimmed), ...linesOf(trimmed)])];
}

function jsonFields(text: string): string[] | undefined {
  const json = /^[[{"]/.test(text) ? parseVerbatim(text) : undefined;
  return json === undefined ? undefined : fieldsOf(json);
}
