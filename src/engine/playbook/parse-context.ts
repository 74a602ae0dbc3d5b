import type * as z from "zod";
import type { Json, JsonObject } from "../../core/json.js";
import { type Finding, type Path, formatPath } from "../../core/problems.js";
import { checkShape } from "../../core/shape.js";
import { didYouMean, nearest } from "../../core/suggest.js";
import type { Condition } from "../../template/types.js";
import type { PlaybookHost } from "./host.js";
import { variableOf } from "./model.js";

/** A part of the document, with its place. */
export interface Placed<T> {
  readonly value: T;
  readonly path: Path;
}

/** Where the document holds templates. Only those that a tool call renders may read the keychain. */
export type TemplateUse =
  (Placed<Json> & { readonly use: "tool" | "flow" }) | (Placed<Condition> & { readonly use: "condition" });

/** Each search passes over all of a playbook's names, so a generated one could ask for millions of comparisons. */
const MOST_SEARCHES = 200;

const COMPARISON = /(?<![\w.])(\w{1,20}\.\w{1,20}) ?[!=]= ?('[\w.]{1,40}'|"[\w.]{1,40}"|\d{1,3}\b)/g;

/** A run does the same without these. */
const DESCRIPTIVE_KEYS = ["desc", "description", "output"];

/** What is gathered in one pass over a document, for the checks that need all of it. */
export class ParseContext {
  readonly findings: Finding[] = [];
  readonly templates: TemplateUse[] = [];
  /** Every name that some part of the playbook binds, other than in a tool's input. */
  readonly names = new Set<string>();
  /** Those of them that the workload, a `set` or another block binds. */
  readonly variables = new Set<string>();
  /** A tool's fields read these as bare names, and never under `ctx`. */
  readonly inputNames = new Set<string>();
  readonly kinds: Placed<string>[] = [];
  readonly workbook = new Map<string, Placed<unknown>>();
  /** The workbook entries that have been read in a caller's place. */
  readonly called = new Set<string>();
  #searches = 0;

  constructor(readonly host: PlaybookHost) {}

  error(path: Path, message: string, hint: string): void {
    this.findings.push({ path, message, hint });
  }

  warn(path: Path, message: string, hint: string): void {
    this.findings.push({ path, message, hint, severity: "warning" });
  }

  /** Undefined when the value does not fit. */
  shape<T>(schema: z.ZodType<T>, value: unknown, path: Path): T | undefined {
    const checked = checkShape(schema, value, path);
    if (!checked.findings) return checked.value;
    this.findings.push(...checked.findings);
    return undefined;
  }

  /** Unknown keys are allowed, so only one that is close to an absent known key is a mistake. */
  spelling(schema: z.ZodObject, value: object | null | undefined, path: Path): void {
    const written = Object.keys(value ?? {});
    const absent = Object.keys(schema.shape).filter((key) => !written.includes(key));
    for (const key of written) {
      const meant = Object.hasOwn(schema.shape, key) ? undefined : nearest(key, absent);
      if (meant === undefined) continue;
      const hint = `Did you mean \`${meant}\`?`;
      if (DESCRIPTIVE_KEYS.includes(meant)) this.ignoredKey([...path, key], hint);
      else this.refusedKey([...path, key], hint);
    }
  }

  /** The name, of those that the playbook declares, that `word` is most likely a misspelling of. */
  meant(word: string, declared: Iterable<string>): string | undefined {
    return this.#searches++ < MOST_SEARCHES ? nearest(word, declared) : undefined;
  }

  /** A hint that names it. */
  suggest(word: string, declared: Iterable<string>): string | undefined {
    const name = this.meant(word, declared);
    return name === undefined ? undefined : `Did you mean \`${name}\`?`;
  }

  ignoredKey(path: Path, hint: string): void {
    const message = `\`${formatPath(path)}\` has no effect.`;
    this.findings.push({ path, message, hint, severity: "warning", atKey: true });
  }

  /** For a key without which the run would do something other than what its author wrote. */
  refusedKey(path: Path, hint: string): void {
    this.findings.push({ path, message: `\`${formatPath(path)}\` would have no effect.`, hint, atKey: true });
  }

  /** The first choice is the default. */
  word<const T extends string>(value: string | null | undefined, choices: readonly [T, ...T[]], path: Path): T {
    const choice = choices.find((known) => known === value);
    if (choice === undefined && typeof value === "string") {
      const hint = didYouMean(value, choices) ?? `Use one of: ${choices.join(", ")}.`;
      this.error(path, `\`${formatPath(path)}\` is not a word that keyward knows.`, hint);
    }
    return choice ?? choices[0];
  }

  /** Refuses a guard that compares `subject`, a path, with a word that it never is. */
  comparedWords(guard: Condition | null | undefined, subject: string, words: readonly string[], path: Path): void {
    if (typeof guard !== "string") return;
    for (const [, left, word = ""] of guard.matchAll(COMPARISON)) {
      if (left !== subject || words.includes(word.replace(/['"]/g, ""))) continue;
      this.error(path, `\`${subject}\` is never ${word}.`, `It is one of: ${words.join(", ")}.`);
    }
  }

  /** A condition that is not written holds. */
  condition(value: Condition | null | undefined, path: Path): Condition {
    if (value === null || value === undefined) return true;
    const condition = typeof value === "object" ? { rhai: value.rhai } : value;
    this.templates.push({ use: "condition", value: condition, path });
    return condition;
  }

  /** A block such as `set` or `input`, whose keys become names and whose values are templates. */
  block(value: JsonObject | null | undefined, path: Path, use: "tool" | "flow" = "flow"): JsonObject {
    if (!value) return {};
    for (const names of use === "tool" ? [this.inputNames] : [this.names, this.variables]) {
      for (const key of Object.keys(value)) names.add(variableOf(key));
    }
    this.templates.push({ use, value, path });
    return value;
  }

  /** A number, or a template that yields one. */
  count<T extends number | string>(value: T | null | undefined, path: Path): T | undefined {
    if (typeof value === "string") this.templates.push({ use: "flow", value, path });
    return value ?? undefined;
  }
}
