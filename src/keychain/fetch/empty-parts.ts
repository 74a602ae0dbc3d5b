import { KeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, own } from "../../core/json.js";
import { needsOf } from "../../template/index.js";
import { templatesOf } from "../entries/templates.js";
import type { ConfiguredEntry } from "../settings.js";

const TAG = /\{\{.*?\}\}|\{%.*?%\}/gs;
const ONLY_A_NAME = /^\s*\{\{[^{}|~+(]*\}\}\s*$/;
const HANDLES_EMPTY = /\b(default|d|or|if|elif)\b(?<![.'"]\w+)/;

/**
 * Refuses to compose a value, such as a URL, around another entry's empty one: nobody could see the gap in the result.
 * A value that is only passed on may be empty, and so may one that the template tests or gives a default.
 */
export function refuseEmptyParts(entry: ConfiguredEntry, keychain: JsonObject): void {
  if (!holdsEmpty(keychain)) return;
  for (const { source, role } of templatesOf(entry)) {
    if (role !== "value" || ONLY_A_NAME.test(source)) continue;
    const guards = source.match(TAG)?.filter((tag) => HANDLES_EMPTY.test(tag)) ?? [];
    for (const [root, ...keys] of needsOf(source).paths) {
      const path = root === "keychain" ? emptyAlong(keychain, keys) : undefined;
      if (!path || guards.some((tag) => tag.includes(path.at(-1) ?? ""))) continue;
      throw new KeywardError(
        "invalid_value",
        `\`${path.join(".")}\` is empty, and would leave a gap in the value that is made from it.`,
        "Store a value. Where it may be empty, add `| default('')` to it.",
      );
    }
  }
}

function holdsEmpty(value: Json): boolean {
  return isObject(value) ? Object.values(value).some(holdsEmpty) : isEmpty(value);
}

/** The start of `keys` that leads to an empty value. The rest may be a method's name. */
function emptyAlong(keychain: JsonObject, keys: readonly string[]): string[] | undefined {
  let value: Json | undefined = keychain;
  for (const [at, key] of keys.entries()) {
    value = isObject(value) ? own(value, key) : undefined;
    if (isEmpty(value)) return keys.slice(0, at + 1);
  }
  return undefined;
}

function isEmpty(value: Json | undefined): boolean {
  return value === null || value === "";
}
