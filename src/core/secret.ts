import { isUtf8 } from "node:buffer";
import { inspect } from "node:util";
import { KeywardError } from "./errors.js";
import { type Json, isObject, mapValues, parseVerbatim, stringifyJson } from "./json.js";

const HIDDEN = "[secret]";

/** A value that cannot be printed or serialised by accident. A search for `.reveal` finds every way out. */
export class Secret {
  readonly #bytes: Buffer;
  #isText: boolean | undefined;
  #fields: Readonly<Record<string, Secret>> | null | undefined;
  /** The bytes spell a JSON number, boolean, null, array or object, and keep that type on the way out. */
  readonly structured: boolean;

  constructor(value: Uint8Array | string, structured: boolean = false) {
    this.#bytes = Buffer.from(value);
    this.structured = structured;
  }

  /** A field of a JSON secret: a string is its own text, and any other value is its JSON. */
  static fromJson(value: Json): Secret {
    if (typeof value !== "string") return new Secret(stringifyJson(value), true);
    if (!/\p{Surrogate}/u.test(value)) return new Secret(value);
    const hint = "Store well-formed text, or store the value in base64.";
    throw new KeywardError("invalid_value", "A field holds half of a surrogate pair, which UTF-8 cannot carry.", hint);
  }

  get byteLength(): number {
    return this.#bytes.length;
  }

  /** The fields of a JSON object, or the items of a JSON list by index. They are parsed on first use. */
  get fields(): Readonly<Record<string, Secret>> | undefined {
    if (this.#fields === undefined) {
      const json = this.isText ? parseVerbatim(this.revealText().replace(/^\uFEFF/, "")) : undefined;
      const hasFields = Array.isArray(json) || isObject(json);
      this.#fields = hasFields ? mapValues(json as Record<string, Json>, (value) => Secret.fromJson(value)) : null;
    }
    return this.#fields ?? undefined;
  }

  get isText(): boolean {
    return (this.#isText ??= isUtf8(this.#bytes));
  }

  reveal(): Buffer {
    return this.#bytes;
  }

  revealText(): string {
    if (!this.isText) {
      throw new KeywardError(
        "invalid_value",
        "The secret is binary, and is needed as text here.",
        "Read its `base64` field, or store it as UTF-8 text.",
      );
    }
    return this.#bytes.toString();
  }

  /** Text, a typed value with its numbers as they were spelt, or `{base64}` for binary. */
  revealJson(): Json {
    return this.structured ? (parseVerbatim(this.revealText()) ?? null) : this.#unstructured();
  }

  #unstructured(): Json {
    return this.isText ? this.#bytes.toString() : { base64: this.#bytes.toString("base64") };
  }

  toString(): string {
    return HIDDEN;
  }

  toJSON(): string {
    return HIDDEN;
  }

  [inspect.custom](): string {
    return HIDDEN;
  }
}

/** Bytes that their backend stores as binary, even if they happen to be valid UTF-8. */
export class BinarySecret extends Secret {}
