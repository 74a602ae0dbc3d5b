import { createHash } from "node:crypto";
import type { Credential } from "../../core/credential.js";
import { KeywardError } from "../../core/errors.js";
import { own } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import type { SecretSetting } from "../../core/settings.js";
import { fieldsOf } from "../field.js";

/** A credential that keyward logs in with: an entry's `auth`, or a key file from the configuration. */
export class Login {
  readonly #name: string;
  readonly #value: Credential["value"];

  constructor({ name, value }: Pick<Credential, "name" | "value">) {
    this.#name = name;
    this.#value = value;
  }

  /** The first of these fields that has a value. */
  revealField(...names: string[]): string | undefined {
    const fields = fieldsOf(this.#value) ?? {};
    const found = names.map((name) => own(fields, name)).find((value) => value && value.revealJson() !== null);
    return found?.revealText() || undefined;
  }

  /** A bearer token: the whole of a plain value, or a field under one of the usual names. */
  revealToken(): string | undefined {
    const isPlain = this.#value instanceof Secret && !fieldsOf(this.#value);
    const token = isPlain ? this.#value.revealText() : this.revealField("token", "access_token");
    return token === undefined ? undefined : asToken(token);
  }

  /** The login that one field holds, such as a key file stored as text. */
  nested(...names: string[]): Login | undefined {
    const value = this.revealField(...names);
    return value === undefined ? undefined : new Login({ name: this.#name, value: new Secret(value) });
  }

  /** The error for a credential that has none of the forms in `wanted`. */
  unusable(wanted: string): KeywardError {
    return new KeywardError("invalid_value", `\`${this.#name}\` cannot be used to log in.`, `Give it ${wanted}.`);
  }
}

/** Tells two logins apart without holding either. Add it to a location's `cacheKey`. */
export function loginDigest({ value }: Pick<Credential, "value">): string {
  const hash = createHash("sha256");
  for (const [key, secret] of value instanceof Secret ? [["", value] as const] : Object.entries(value)) {
    hash.update(`${key.length}:${key}${secret.byteLength}:`).update(secret.reveal());
  }
  return hash.digest("base64url");
}

/** A token from the configuration, without the BOM or final newline that editors put in a file. */
export function revealSetting(setting: SecretSetting): string {
  return setting.read().revealText().trim();
}

export function revealToken(setting: SecretSetting): string {
  return asToken(setting.read().revealText());
}

function asToken(text: string): string {
  const token = text.trim();
  if (/^[\x21-\x7e]+$/.test(token)) return token;
  const message = "The token is empty, or holds a character that no token has.";
  throw new KeywardError("invalid_config", message, "Give the token alone, on one line.");
}
