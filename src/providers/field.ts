import type { SecretMap } from "../core/credential.js";
import { KeywardError } from "../core/errors.js";
import { type Json, mapValues, own } from "../core/json.js";
import { Secret } from "../core/secret.js";
import { didYouMean } from "../core/suggest.js";
import { badReference } from "./reference.js";

/** The keys that lead to a value, none for the whole secret, or `*` for all its fields as a map. */
export type Field = readonly string[] | "*";

type Content = Secret | SecretMap;

/** `tls.key` is one field whose name has a dot. `/tls/key` is a JSON Pointer to a nested one. */
export function parseField(fragment: string | undefined): Field {
  if (fragment === undefined) return [];
  if (fragment === "*") return "*";
  if (!fragment.startsWith("/")) return [fragment];
  if (/~(?![01])/.test(fragment)) throw badReference("has a `~` in its field that is neither `~0` nor `~1`");
  const keys = fragment.slice(1).split("/");
  return keys.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
}

/** Throws `field_not_found`. `name` is what the error calls the secret. */
export function pickField(content: Content, field: Field, name: string): Content {
  if (field === "*") return requireFields(content, `\`${name}\``);
  return field.reduce((parent: Content, key, depth) => {
    const value = own(fieldsOf(parent) ?? {}, key);
    if (value) return value;
    const subject = depth === 0 ? `\`${name}\`` : `\`${field.slice(0, depth).join("/")}\` in \`${name}\``;
    const hint = hintFor(key, requireFields(parent, subject));
    throw new KeywardError("field_not_found", `${subject} has no field \`${key}\`.`, hint);
  }, content);
}

/** The value of a map's only field, or the map when it has several. */
export function unwrapSoleField(content: Content, name: string): Content {
  if (content instanceof Secret) return content;
  const [first, second] = Object.values(content);
  if (!first) throw new KeywardError("field_not_found", `\`${name}\` has no fields.`, "Store a value in it.");
  return second ? content : first;
}

export function secretMapOf(object: Readonly<Record<string, Json>>): SecretMap {
  return mapValues(object, (value) => Secret.fromJson(value));
}

/** The fields of a map or a JSON object, or the items of a JSON list by index. */
export function fieldsOf(content: Content): SecretMap | undefined {
  return content instanceof Secret ? content.fields : content;
}

function requireFields(content: Content, subject: string): SecretMap {
  const fields = fieldsOf(content);
  if (fields) return fields;
  const hint = "Leave the field out to get the whole value, or store a JSON object.";
  throw new KeywardError("field_not_found", `${subject} is not a JSON object, so it has no fields.`, hint);
}

function hintFor(key: string, fields: SecretMap): string | undefined {
  const path = key.split(/[./]/);
  if (path.length > 1 && own(fields, path[0] ?? "")) return `For a nested field, write \`#/${path.join("/")}\`.`;
  return didYouMean(key, Object.keys(fields));
}
