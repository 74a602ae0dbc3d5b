import type { Json, JsonObject } from "../core/json.js";
import type { Path } from "../core/problems.js";
import type { Budget } from "./budget.js";
import type { Labels } from "./labels/labels.js";

/**
 * An object in a scope may hold a function under this symbol, asked for keys that it lacks.
 * It gives a step's view its `.result`, and lets `keychain` refuse a missing key. It is never serialised.
 */
export const missingKey: unique symbol = Symbol("missingKey");

/** An object in a scope may stand for a value that it wraps, as an HTTP result does for its body. */
export const wrapped: unique symbol = Symbol("wrapped");

export interface Wrapped {
  /** What tests, operators, filters and loops see in place of the wrapper. */
  readonly value: Json;
  /** What is stored or printed in place of the whole wrapper. It throws if that is ambiguous. */
  readonly passOn: () => JsonObject;
}

export interface MissingKeyHook {
  readonly [wrapped]?: Wrapped;
  readonly [missingKey]?: (key: string) => Json | undefined;
}

/** The names that a template can read. Own keys only, read by reference and never changed. */
export type Scope = Readonly<Record<string, Json | undefined>>;

/** Below these roots are the same variables that can be read by their bare names. */
export const VARIABLE_ROOTS = ["ctx", "iter", "vars", "input"];

/** A YAML boolean, a template, a bare expression, or a Rhai expression. */
export type Condition = boolean | string | { readonly rhai: string };

/** What becomes of an undefined value that no `default` covers. */
export interface UndefinedPolicy {
  /**
   * When using it as a value is an error. Testing it is one only if it looks like a misspelling.
   * Under `text` it is one if it is written into a longer text or looks like a misspelling, so that a lone `{{ name }}`
   * can leave a field out.
   * With `misspelt`, only when it looks like one.
   */
  readonly refuse?: "always" | "text" | "misspelt";
  /** As `refuse`, for a text within the list or mapping that a whole template gives. */
  readonly refuseBelow?: (path: Path) => UndefinedPolicy["refuse"];
  /** The names that exist, of which the scope holds only those that the template reads. */
  readonly names: () => Iterable<string>;
  /** Whether a variable was made from an undefined value, which left null or a gap in its text. */
  readonly isIncomplete: (name: string) => boolean;
  /** Whether the value at a path, such as `ctx.filter`, is or holds text with a gap where a value printed as nothing. */
  readonly hasGap?: (path: readonly string[]) => boolean;
  /** Hears of such a gap in the value that is being made, or at a path `below` it, where that is not refused. */
  readonly noteGap?: (below?: Path) => void;
  /** Hears of each use that is not refused. */
  readonly note: (use: UndefinedUse) => void;
}

export interface UndefinedUse {
  /** A sentence that names it. */
  readonly message: string;
  /** What the author most likely meant, as a path. */
  readonly meant: string | undefined;
  /** It only decided a condition. */
  readonly tested: boolean;
  /** Only for a doubtful value that is not undefined, such as text that is compared with the number that it spells. */
  readonly hint?: string;
}

export interface RenderOptions {
  readonly onUndefined?: UndefinedPolicy;
  /** Using an undefined value, other than through `default` or `is defined`, is an error that names it. */
  readonly strict?: boolean;
  /** Below these names a missing key is `field_not_found`, even under `default` or `is defined`. */
  readonly strictRoots?: readonly string[];
  /** Mixed text that happens to spell a JSON object or array stays text, as code and SQL must. */
  readonly keepText?: boolean;
  /** Whether a `-` after this text would open a comment. A space is then put before a negative number. */
  readonly opensComment?: (text: string) => boolean;
  /** For renderings that share one bound on their work. By default each has its own. */
  readonly budget?: Budget;
  /** Says which values came from secrets, and gains a label for all that the template makes of them. */
  readonly labels?: Labels;
  /** Functions of the host, such as `now` and `token`. */
  readonly functions?: Readonly<Record<string, (...args: (Json | undefined)[]) => Json>>;
}

/** What a template needs, found without running it. */
export interface Needs {
  /** Each name that it reads, with the keys below it as far as they are written as constants. */
  readonly paths: readonly (readonly [root: string, ...keys: string[]])[];
  /** Each call of a host function. An argument that is not a constant is undefined. */
  readonly calls: readonly { readonly name: string; readonly args: readonly (Json | undefined)[] }[];
}
