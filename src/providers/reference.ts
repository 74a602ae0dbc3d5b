import { KeywardError } from "../core/errors.js";
import { splitAt } from "../core/text.js";

export const MAX_REFERENCE_LENGTH = 2_048;

/** `<name>[?version=<version>][#<fragment>]`, the outline that every provider's grammar shares. */
export interface Reference {
  readonly name: string;
  /** Undefined for the latest. */
  readonly version: string | undefined;
  readonly fragment: string | undefined;
}

/** `problem` completes "The reference ...". The text is not quoted: a template may have put a secret there. */
export function badReference(problem: string): KeywardError {
  return new KeywardError("invalid_reference", `The reference ${problem}.`);
}

export function parseReference(text: string): Reference {
  if (text.length > MAX_REFERENCE_LENGTH) throw badReference(`is longer than ${MAX_REFERENCE_LENGTH} characters`);
  if (/[\p{Cc}\p{Cf}\p{Cs}\u2028\u2029]/u.test(text)) throw badReference("holds a control or invisible character");
  const [address, fragment] = splitAt(text, "#");
  const [name, query] = splitAt(address, "?");
  if (name === "") throw badReference("names no secret");
  if (name !== name.trim()) throw badReference("has a space before or after the secret's name");
  if (fragment === "") throw badReference("has nothing after `#`");
  if (query === undefined) return { name, version: undefined, fragment };
  const version = /^version=([\w.:-]{1,256})$/.exec(query)?.[1];
  if (version === undefined) throw badReference("may have only `version=<version>` after `?`");
  return { name, version: version === "latest" ? undefined : version, fragment };
}

/** For a name that goes into a URL path, where an empty or dot segment would lead somewhere else. */
export function pathSegments(name: string): string[] {
  const segments = name.split("/");
  if (segments.includes("")) throw badReference("has an empty segment");
  if (segments.includes(".") || segments.includes("..")) throw badReference("has a `.` or `..` segment");
  return segments;
}

/** `what` is a noun such as "vault name". */
export function checked(value: string, pattern: RegExp, what: string): string {
  if (!pattern.test(value)) throw badReference(`has an invalid ${what}`);
  return value;
}

/** For grammars that have a place of their own for the version, beside `?version=`. */
export function oneVersion(...versions: (string | undefined)[]): string | undefined {
  const named = versions.filter((version) => version !== undefined);
  if (named.length > 1) throw badReference("names its version twice");
  return named[0];
}

export function refuseVersion({ version }: Reference): void {
  if (version !== undefined) throw badReference("names a version, and this provider keeps none");
}
