import type { JsonObject } from "../../core/json.js";
import type { Finding } from "../../core/problems.js";

/** What a playbook is read against: the runtime that would run it. */
export interface PlaybookHost {
  /** The tool kinds, apart from those that the engine itself provides. */
  readonly kinds: ReadonlyMap<string, ToolCheck>;
  readonly profile: "local" | "distributed";
  /** The names of the configuration's keychain entries. */
  readonly entryNames: readonly string[];
}

export interface ToolCheck {
  /** Every field that it reads. A nested one is dotted. */
  readonly fields?: readonly string[];
  /** What is wrong with the fields as written. Paths start at the tool. */
  check?(fields: JsonObject): readonly Finding[];
}
