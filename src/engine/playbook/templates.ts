import { KeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, stringifyJson } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import { listed } from "../../core/suggest.js";
import type { Entry } from "../../keychain/entries/schema.js";
import { needsOf, needsOfCondition } from "../../template/index.js";
import type { Needs } from "../../template/types.js";
import type { Placed, ParseContext, TemplateUse } from "./parse-context.js";

/** The names that the engine binds somewhere. */
export const ROOTS: ReadonlySet<string> = new Set(
  `workload payload ctx vars env steps job execution_id catalog_id path keychain input output outcome result response
   error event iter loop_index _index _total _first _last _prev _task _attempt idempotency_key __frame_max_rows`.split(
    /\s+/,
  ),
);

const SUGGESTED_ROOTS = ["workload", "keychain", "execution_id", "output", "result"];

/** Keys of the built-in kinds' results, which a guard may be expected to see as bare names. */
const RESULT_KEYS = ["exit_code", "returncode", "stdout", "stderr", "status_code", "row_count", "affected_rows"];

/** A shorter name is one slip away from too many others. */
export const SHORTEST_CHECKED_NAME = 4;

export type NamePath = Needs["paths"][number];

/** Parses every template, and compares the names that it reads with those that the playbook binds. Gives each read. */
export function checkTemplates(
  context: ParseContext,
  entries: readonly Entry[],
  workload: JsonObject,
): Placed<NamePath>[] {
  const reads: Placed<NamePath>[] = [];
  const check = new NameCheck(context, entries, workload);
  for (const template of context.templates) {
    for (const { value: needs, path } of parseTemplates(context, template)) {
      if (template.use !== "tool") refuseKeychain(context, needs, path);
      for (const name of needs.paths) {
        check.name(name, path, template.use === "condition");
        reads.push({ value: name, path });
      }
    }
  }
  return reads;
}

function parseTemplates(context: ParseContext, template: TemplateUse): Placed<Needs>[] {
  if (template.use !== "condition") {
    // The step fails if it runs, but text such as a shell's `${#list}` may sit in a branch that never does.
    return [...stringsOf(template)].flatMap(({ value, path }) => parse(context, () => needsOf(value), path, "warning"));
  }
  if (typeof template.value === "string") refuseOperatorInText(context, template.value, template.path);
  if (typeof template.value !== "string" || template.value.trim() !== "") {
    return parse(context, () => needsOfCondition(template.value), template.path, "error");
  }
  context.error(template.path, "The expression is empty.", "Write one, or remove the key.");
  return [];
}

/** `{{ n }} > 3` is the text `1 > 3`, which is true. A loop's `in` may be text, as in `a,{{ b }}`. */
function refuseOperatorInText(context: ParseContext, condition: string, path: Path): void {
  if (!condition.includes("{{") || /\{[%#]/.test(condition)) return;
  const outside = condition.split("{{").map((part, index) => (index === 0 ? part : part.split("}}").at(-1)));
  const isText =
    path.at(-1) === "in"
      ? /[<>]|[=!]=|\b(and|or|not)\b/.test(outside.join(" "))
      : !/^\s*\{\{.*\}\}\s*$/s.test(condition) || /\}\}[^'"{}]{0,100}\{\{/.test(condition);
  if (!isText) return;
  const message = "Something stands outside the braces, so this is plain text, and always true.";
  context.error(path, message, "Put the whole condition inside one `{{ }}`.");
}

function parse(
  context: ParseContext,
  findNeeds: () => Needs,
  path: Path,
  severity: "error" | "warning",
): Placed<Needs>[] {
  try {
    return [{ value: findNeeds(), path }];
  } catch (error) {
    if (!(error instanceof KeywardError)) throw error;
    context.findings.push({ path, severity, message: error.message, hint: error.hint });
    return [];
  }
}

function* stringsOf({ value, path }: Placed<Json>): Generator<Placed<string>> {
  if (typeof value === "string") {
    if (value.includes("{")) yield { value, path };
  } else if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) yield* stringsOf({ value: item, path: [...path, index] });
  } else if (isObject(value)) {
    for (const [key, item] of Object.entries(value)) {
      yield* stringsOf({ value: key, path: [...path, key] });
      yield* stringsOf({ value: item, path: [...path, key] });
    }
  }
}

export function readsKeychain({ paths, calls }: Needs): boolean {
  return paths.some(([root]) => root === "keychain") || calls.some(({ name }) => name === "token");
}

/** Variables and guards are journalled and shown, so a secret may not enter them. */
function refuseKeychain(context: ParseContext, needs: Needs, path: Path): void {
  if (readsKeychain(needs)) {
    const message = "The keychain can be read only in a tool's fields and input, and in other entries.";
    context.error(path, message, "Read the value in the tool that needs it.");
  }
}

class NameCheck {
  readonly #entries: ReadonlyMap<string, { readonly keys: ReadonlySet<string>; readonly text: string }>;
  readonly #entryNames: ReadonlySet<string>;
  readonly #workloadKeys: ReadonlySet<string>;
  readonly #bareNames: ReadonlySet<string>;

  constructor(
    private readonly context: ParseContext,
    entries: readonly Entry[],
    workload: JsonObject,
  ) {
    this.#entries = new Map(
      entries.map((entry) => [entry.name, { keys: new Set(Object.keys(entry.map ?? {})), text: stringifyJson(entry) }]),
    );
    this.#entryNames = new Set([...this.#entries.keys(), ...context.host.entryNames]);
    this.#workloadKeys = new Set(Object.keys(workload));
    this.#bareNames = new Set([...context.names, ...context.inputNames, ...SUGGESTED_ROOTS]);
  }

  name([root, key, field]: NamePath, path: Path, isGuard: boolean): void {
    const { names } = this.context;
    if (root === "keychain" && key !== undefined) this.#entry(key, field, path);
    else if (root === "workload" && key !== undefined) this.#spelling("workload.", key, this.#workloadKeys, path);
    else if (root === "ctx" && key !== undefined) this.#spelling("ctx.", key, names, path);
    else if (this.#bareNames.has(root) || ROOTS.has(root)) return;
    else if (this.#entryNames.has(root)) this.#bareEntry(root, path);
    else if (isGuard && RESULT_KEYS.includes(root)) {
      this.context.warn(path, `Nothing in the playbook defines \`${root}\`.`, `Did you mean \`output.${root}\`?`);
    } else this.#spelling("", root, this.#bareNames, path);
  }

  #bareEntry(name: string, path: Path): void {
    const own = this.#entries.get(name);
    // The name may be meant for the payload if an entry reads it too, or if the author may not know of the entry.
    const certain = own !== undefined && !own.text.includes(`{{ ${name} }}`);
    this.context.findings.push({
      path,
      severity: certain ? "error" : "warning",
      message: `\`${name}\` is a keychain entry and not a variable, so it would be empty here.`,
      hint: `Did you mean \`keychain.${name}\`?`,
    });
  }

  #entry(name: string, field: string | undefined, path: Path): void {
    const keys = this.#entries.get(name)?.keys;
    if (field !== undefined && keys?.size && !keys.has(field)) {
      const hint = this.context.suggest(field, keys) ?? `Its keys are: ${listed(keys)}.`;
      this.context.warn(path, `The entry \`${name}\` has no key \`${field}\`, so this step would fail.`, hint);
    }
    this.#spelling("keychain.", name, this.#entryNames, path);
  }

  /** A payload or the store may supply any name, so only one that is close to a known name is suspect. */
  #spelling(prefix: string, name: string, known: ReadonlySet<string>, path: Path): void {
    if (name.length < SHORTEST_CHECKED_NAME || known.has(name)) return;
    const meant = this.context.meant(name, known);
    // A payload's `rows` beside an iterator `row` is no slip.
    if (meant === undefined || (prefix === "" && name === `${meant}s`)) return;
    this.context.warn(
      path,
      `Nothing in the playbook defines \`${prefix}${name}\`.`,
      `Did you mean \`${prefix}${meant}\`?`,
    );
  }
}
