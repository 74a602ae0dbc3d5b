import { validateHeaderValue } from "node:http";
import { SHORTEST_PATTERN } from "../../core/mask/matcher.js";
import { PLACEHOLDER, RelayError, type WithheldCredential } from "../placeholders.js";

export type Header = readonly [name: string, value: string];

/** A request's target and headers, as bytes read as Latin-1. */
export interface RequestHead {
  readonly target: string;
  readonly headers: readonly Header[];
}

const BASIC = /^(basic +)([\w+/=-]+)$/i;
const HTML_ESCAPES: Readonly<Record<string, string>> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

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
      // Replacing a very short value in replies would damage them.
      for (const form of value.trim().length < SHORTEST_PATTERN ? [] : echoesOf(value))
        credential.sentForms.set(form, placeholder);
      return encode(value);
    });
  }

  function fillHeader([name, written]: Header): Header {
    const [, scheme, login] = BASIC.exec(written) ?? [];
    const value = scheme && login ? scheme + fillLogin(login) : fill(written);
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
    if (filled === decoded) return fill(login);
    const encoded = Buffer.from(filled, "latin1").toString("base64");
    const unpadded = (text: string): string => text.replace(/=+$/, "");
    for (const credential of used) {
      for (const form of echoesOf(encoded)) credential.sentForms.set(form, login);
      credential.sentForms.set(unpadded(encoded), unpadded(login));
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

/** A value as it is sent, and as servers quote it in a URL, in JSON or in a page. */
function echoesOf(value: string): Set<string> {
  const inUrl = percentEncode(value);
  const inJson = JSON.stringify(value).slice(1, -1);
  const unicodeEscape = (letter: string): string => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const inAsciiJson = (text: string): string => text.replace(/[\u0080-\uffff]/g, unicodeEscape);
  return new Set([
    ...[value, value.trim(), Buffer.from(value).toString("latin1")],
    ...[inUrl, inUrl.replaceAll("%20", "+"), inUrl.replaceAll("%2F", "/")],
    inUrl.replace(/%../g, (escape) => escape.toLowerCase()),
    ...[inJson, inJson.replaceAll("/", "\\/"), inJson.replace(/[&<>]/g, unicodeEscape)],
    ...[inAsciiJson(inJson), inAsciiJson(Buffer.from(inJson, "latin1").toString())],
    value.replace(/[&<>"]/g, (letter) => HTML_ESCAPES[letter] ?? letter),
  ]);
}
