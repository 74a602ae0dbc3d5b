import { type Json, isObject } from "../../core/json.js";
import { listed } from "../../core/suggest.js";
import type { ParseContext, Placed } from "./parse-context.js";
import type { WrittenTool } from "./written-tool.js";

const CHILD_FIELDS = [
  ...["path", "version", "catalog_id", "payload", "return_step", "result_step", "timeout", "return_result", "async"],
  ...["poll_interval", "parent_execution_id"],
];

/** The fields of the kinds that the engine itself provides. A `workbook` call has those of the entry that it names. */
export const ENGINE_FIELDS: ReadonlyMap<string, readonly string[]> = new Map([
  ["playbook", CHILD_FIELDS],
  ["playbooks", CHILD_FIELDS],
  ["iterator", ["collection", "element", "task"]],
  ["task_sequence", ["tasks"]],
  ["secrets", ["name"]],
]);

/** Keys that a tool of any kind may have. */
export const COMMON_KEYS = [
  "kind",
  "name",
  "desc",
  "input",
  "args",
  "auth",
  "credential",
  "set",
  "retry",
  "assert",
  "iterator",
  "eval",
  "spec",
];

/** They have warnings of their own. */
const STEP_KEYS = ["loop", "when", "next"];

/** Settings of other clients. Without its setting, a call would write, send or read something other than was meant. */
const FOREIGN_SETTINGS = new Set(
  `read_only readonly dry_run autocommit transaction isolation_level statement_timeout search_path role schema where
   filter limit columns truncate on_conflict if_exists proxy proxies cookies content_type allow_redirects cert paginate
   pagination retries stdin encoding env environment cwd workdir`.split(/\s+/),
);

/** A field that resembles one of its kind's, or another client's setting, is an error. Any other that the kind does not read gets a warning. */
export function checkFields(context: ParseContext, { kind, fields }: WrittenTool): void {
  const known = ENGINE_FIELDS.get(kind.value) ?? context.host.kinds.get(kind.value)?.fields;
  if (!known) return;
  const own = [...fields].filter(([key]) => !STEP_KEYS.includes(key));
  checkLevel({ context, kind: kind.value, known }, own, "");
}

interface FieldCheck {
  readonly context: ParseContext;
  readonly kind: string;
  readonly known: readonly string[];
}

/** The names one level below `prefix`, which is empty or ends in a dot. */
export function fieldsBelow(known: readonly string[], prefix: string): string[] {
  const names = known.filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
  return [...new Set(names.map((name) => name.replace(/\..*/, "")))];
}

function checkLevel(check: FieldCheck, written: readonly (readonly [string, Placed<Json>])[], prefix: string): void {
  const own = fieldsBelow(check.known, prefix);
  if (own.length === 0) return;
  const allowed = prefix === "" ? [...own, ...COMMON_KEYS] : own;
  const absent = allowed.filter((name) => !written.some(([key]) => key === name));
  for (const [key, { value, path }] of written) {
    if (!allowed.includes(key)) {
      reportUnknown(check, { value: key, path }, prefix, absent);
    } else if (isObject(value)) {
      const below = Object.entries(value).map(
        ([name, item]) => [name, { value: item, path: [...path, name] }] as const,
      );
      checkLevel(check, below, `${prefix}${key}.`);
    }
  }
}

function reportUnknown(
  { context, kind, known }: FieldCheck,
  { value: key, path }: Placed<string>,
  prefix: string,
  absent: readonly string[],
): void {
  const underSpec = prefix === "" && path.at(-2) === "spec";
  const misplaced = prefix !== "" && known.includes(key) ? `Move it up, beside \`${prefix.slice(0, -1)}\`.` : undefined;
  const hint = misplaced ?? context.suggest(key, underSpec ? [...absent, "policy"] : absent);
  if (hint === undefined) {
    const remedy = `Remove it. The fields here are: ${listed(fieldsBelow(known, prefix))}.`;
    if (FOREIGN_SETTINGS.has(key)) context.refusedKey(path, remedy);
    else context.ignoredKey(path, remedy);
  } else {
    const message = `The \`${kind}\` tool has no field \`${prefix}${key}\`.`;
    context.findings.push({ path, atKey: true, message, hint });
  }
}
