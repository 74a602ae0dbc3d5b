import { type Json, type JsonObject, isObject, own } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import { listed } from "../../core/suggest.js";
import { type Step, variableOf } from "./model.js";
import type { ParseContext, Placed } from "./parse-context.js";
import type { NamePath } from "./templates.js";

const SET_KEYS = ["set", "set_vars"];
const EMPTY_TEMPLATE = /^\s*\{\{\s*(?:\[\s*\]|\{\s*\})\s*\}\}\s*$/;
const WORKLOAD_KEY = /^\s*\{\{\s*workload\.(\w+)\s*\}\}\s*$/;
/** These do little but compute their result. */
const COMPUTING_KINDS = ["python", "rhai"];

/** How a `set` leaves a variable empty: whatever the input is, or unless a payload replaces the workload's default. */
type Emptiness = "always" | "by default";

/** Warns of a variable that starts as an empty list or mapping and is read, though nothing ever adds to it. */
export function warnOfEmptyVariables(
  context: ParseContext,
  { steps, workload }: { readonly steps: readonly Step[]; readonly workload: JsonObject },
  reads: readonly Placed<NamePath>[],
): void {
  const readers = new Map<string | undefined, Path>();
  for (const { value, path } of reads) {
    const [root, key] = value;
    const name = ["ctx", "iter", "steps"].includes(root) ? key : root;
    if (!readers.has(name)) readers.set(name, path);
  }
  const unread = steps.filter((step) => isUnread(step, readers)).map(({ name }) => name);
  for (const [name, writes] of writesByName(context)) {
    const [path, kinds] = [readers.get(name), writes.map((written) => emptinessOf(written, workload))];
    if (path === undefined || kinds.includes(undefined)) continue;
    // An empty default may be an optional input. It is meant to collect only if there are results that go nowhere.
    if (kinds.includes("by default") && unread.length < 2) continue;
    const lost = unread.length > 0 ? ` Nothing reads the results of: ${listed(unread)}.` : "";
    const hint = `Add to it in a \`set\`, as in \`ctx.${name}: "{{ ctx.${name} + [output] }}"\`.${lost}`;
    context.warn(path, `\`${name}\` starts empty, and nothing adds to it.`, hint);
  }
}

function writesByName({ templates }: ParseContext): Map<string, Json[]> {
  const writes = new Map<string, Json[]>();
  for (const { use, value, path } of templates) {
    if (use !== "flow" || !isObject(value) || !SET_KEYS.includes(String(path.at(-1)))) continue;
    for (const [key, written] of Object.entries(value)) {
      const name = variableOf(key);
      const earlier = writes.get(name) ?? [];
      earlier.push(written);
      writes.set(name, earlier);
    }
  }
  return writes;
}

function emptinessOf(written: Json, workload: JsonObject): Emptiness | undefined {
  if (isEmpty(written)) return "always";
  const key = typeof written === "string" ? WORKLOAD_KEY.exec(written)?.[1] : undefined;
  return key !== undefined && isEmpty(own(workload, key)) ? "by default" : undefined;
}

function isEmpty(value: Json | undefined): boolean {
  if (typeof value === "string") return EMPTY_TEMPLATE.test(value);
  return (Array.isArray(value) || isObject(value)) && Object.keys(value).length === 0;
}

/** Whether the step ends by computing a result that no name, `set` or arc takes on. A last step's is the run's. */
function isUnread({ name, body, set, vars, arcs }: Step, readers: ReadonlyMap<string | undefined, Path>): boolean {
  const last = body.tasks.at(-1);
  if (!last || !COMPUTING_KINDS.includes(last.kind) || readers.has(name) || arcs.length === 0) return false;
  const blocks = [
    set,
    vars,
    last.set,
    ...last.rules.map((rule) => rule.set),
    ...arcs.flatMap((arc) => [arc.set, arc.args]),
  ];
  return blocks.every((block) => Object.keys(block).length === 0) && arcs.every(({ when }) => when === true);
}
