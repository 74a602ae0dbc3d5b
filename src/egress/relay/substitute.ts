import { validateHeaderValue } from "node:http";
import { escapedForms } from "../../core/mask/encodings.js";
import { SHORTEST_PATTERN } from "../../core/mask/matcher.js";
import { PLACEHOLDER, RelayError, type WithheldCredential } from "../placeholders.js";

export type Header = readonly [name: string, value: string];

/** A request's target and headers, as bytes read as Latin-1. */
export interface RequestHead {
  readonly target: string;
  readonly headers: readonly Header[];
}

const BASIC = /^(basic +)([\w+/=-]+)$/i;

/** Puts values in place of the placeholders in a request's headers, Basic login and query. */
export function substitute(
  { target, headers }: RequestHead,
  credentials: readonly WithheldCredential[],
): RequestHead & { used: Set<WithheldCredential> } {
  const used = new Set<WithheldCredential>();

  function fill(text: string, encode: (value: string) => string = String): string {
    return text.replace(PLACEHOLDER, (placeholder) => {
      const credential = credentials.find(({ withheld }) => withheld.values.has(placeholder));
      const value = credential?.withheld.values.get(placeholder)?.reveal().toString("latin1");
      if (!credential || value === undefined) return placeholder;
      used.add(credential);
      noteSent(credential, value, placeholder);
      return encode(value);
    });
  }

  function fillHeader([name, written]: Header): Header {
    const [, scheme, login] = BASIC.exec(written) ?? [];
    const value = scheme && login ? scheme + fillLogin(login) : fill(written, withoutFinalLineBreak);
    try {
      validateHeaderValue(name, value);
    } catch {
      throw new RelayError(`The value for the header ${name} holds a character that no header can carry.`);
    }
    return [name, value];
  }

  function fillLogin(login: string): string {
    const decoded = Buffer.from(login, "base64").toString("latin1");
    const filled = fill(decoded);
    // A credential may be a whole login that is in base64 already.
    if (filled === decoded) return fill(login, withoutFinalLineBreak);
    const encoded = Buffer.from(filled, "latin1").toString("base64");
    const unpadded = (text: string): string => text.replace(/=+$/, "");
    for (const credential of used) {
      noteSent(credential, unpadded(encoded), unpadded(login));
      noteSent(credential, encoded, login);
    }
    return encoded;
  }

  return {
    target: target.replace(/\?.*/s, (query) => fill(query, percentEncode)),
    headers: headers.map(fillHeader),
    used,
  };
}

function percentEncode(value: string): string {
  return value.replace(/[^\w.~-]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`);
}

/** A value that was stored with `echo` ends in one. Code would strip it, and no header can carry it. */
function withoutFinalLineBreak(value: string): string {
  return value.replace(/\r?\n$/, "");
}

/** Has `shown` put in place of a value in replies: as it was sent, and as servers quote it in a URL, JSON or a page. */
export function noteSent({ sentForms }: WithheldCredential, value: string, shown: string): void {
  // Replacing a very short value in replies would damage them.
  if (value.trim().length < SHORTEST_PATTERN || sentForms.get(value) === shown) return;
  // A redirect to a login page encodes the request's URL once more.
  const texts = new Set([value, value.trim(), percentEncode(value)]);
  // Many servers read a header as Latin-1, and answer in UTF-8.
  const readings = [...texts].flatMap((text) => [Buffer.from(text, "latin1"), Buffer.from(text)]);
  for (const form of readings.flatMap(escapedForms)) if (form.length >= SHORTEST_PATTERN) sentForms.set(form, shown);
}
