import type { Json, JsonObject } from "../../core/json.js";
import type { Entry } from "../../keychain/entries/schema.js";
import type { Condition } from "../../template/types.js";

// A playbook with every alternative spelling settled. It is plain data, and its templates are unrendered.

export interface Playbook {
  readonly name: string;
  /** `metadata.path`, else the name. */
  readonly path: string;
  readonly description?: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly workload: JsonObject;
  readonly vars: JsonObject;
  readonly keychain: readonly Entry[];
  readonly steps: readonly Step[];
  /** Globs of the files to keep. Absent when there are none. */
  readonly outputs?: readonly string[];
  readonly entryStep: string;
  readonly finalStep?: string;
  readonly noNextIsError: boolean;
}

export interface Step {
  readonly name: string;
  readonly description?: string;
  /** Checked before `when`. The first match decides, and no match admits. */
  readonly admit: readonly { readonly when: Condition; readonly allow: boolean }[];
  readonly when: Condition;
  /** Defaults under each task's own input. */
  readonly input: JsonObject;
  readonly loop?: Loop;
  readonly body: Body;
  readonly vars: JsonObject;
  readonly set: JsonObject;
  /** Every matching arc is taken, not only the first. */
  readonly inclusive: boolean;
  readonly arcs: readonly Arc[];
  readonly timeoutMs?: number;
  readonly onError: "fail" | "continue" | "retry";
}

export interface Arc {
  readonly step: string;
  /** `true` when none was written. */
  readonly when: Condition;
  readonly set: JsonObject;
  readonly args: JsonObject;
}

/** A number, or a template that yields one. */
export type Count = number | string;

export type Loop = CollectionLoop | CursorLoop;

export interface CollectionLoop {
  readonly mode: "sequential" | "parallel";
  readonly iterator: string;
  /** A template, a bare expression, or a list written out. */
  readonly in: Json;
  readonly maxInFlight?: Count;
}

export interface CursorLoop {
  readonly mode: "cursor";
  readonly iterator: string;
  readonly claim: Task;
  /** Frames open at once. */
  readonly maxInFlight?: Count;
  readonly maxRows: Count;
  readonly rowConcurrency: Count;
  readonly process: "row" | "frame";
}

export interface Body {
  /** A pipeline's result maps labels to results. Otherwise there is one task, whose result is the body's. */
  readonly pipeline: boolean;
  readonly tasks: readonly Task[];
}

/** One tool of a step. `workbook` references are already replaced, and `playbooks` reads `playbook`. */
export interface Task {
  readonly label: string;
  readonly kind: string;
  /** The tool's own fields, `auth` among them, laid over the defaults under `spec`. */
  readonly fields: JsonObject;
  /** A mapping, or one template that yields a mapping. */
  readonly input: JsonObject | string;
  readonly set: JsonObject;
  /** `retry`, `spec.policy.rules`, then `eval`. */
  readonly rules: readonly TaskRule[];
  /** Keys that its input must have a value for, and keys that its result must have. */
  readonly assert?: { readonly expects: readonly string[]; readonly returns: readonly string[] };
  /** What a `task_sequence` runs once, and an `iterator` for each item of `collection`. */
  readonly nested?: { readonly body: Body; readonly each?: { readonly collection: Json; readonly element: string } };
}

export interface TaskRule {
  /** `true` for an `else`. */
  readonly when: Condition;
  readonly set: JsonObject;
  readonly action: Action;
  /** It was written as the tool's `retry`, and not in a list of rules. */
  readonly isRetryKey?: true;
}

export type Action =
  | { readonly do: "continue" | "break" | "fail" }
  /** `to` is an index into the body's tasks. */
  | { readonly do: "jump"; readonly to: number }
  /** `delay` is in seconds. */
  | {
      readonly do: "retry";
      readonly attempts: Count;
      readonly backoff: "none" | "fixed" | "linear" | "exponential";
      readonly delay: Count;
    };

/** The variable that a key of a `set` writes. */
export function variableOf(key: string): string {
  return key.replace(/^(ctx|iter|step)\./, "");
}
