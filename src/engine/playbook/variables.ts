import { type Json, type JsonObject, isObject, own } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import { isSlip, listed } from "../../core/suggest.js";
import { type Step, variableOf } from "./model.js";
import type { ParseContext, Placed } from "./parse-context.js";
import { type NamePath, SHORTEST_CHECKED_NAME } from "./templates.js";

const SET_KEYS = ["set", "set_vars"];
const EMPTY_TEMPLATE = /^\s*\{\{\s*(?:\[\s*\]|\{\s*\})\s*\}\}\s*$/;
const WORKLOAD_KEY = /^\s*\{\{\s*workload\.(\w+)\s*\}\}\s*$/;
/** These do little but compute their result. */
const COMPUTING_KINDS = ["python", "rhai"];

/** How a `set` leaves a variable empty: whatever the input is, or unless a payload replaces the workload's default. */
type Emptiness = "always" | "by default";

/** Compares what each `set` writes with what templates read. */
export function checkVariables(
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
  checkWrittenKeys(context, readers);
  warnOfEmptyVariables(context, steps, workload, readers);
}

/** The first place that reads each name. */
type Readers = ReadonlyMap<string | undefined, Path>;

function checkWrittenKeys(context: ParseContext, readers: Readers): void {
  const read = [...context.variables].filter((name) => readers.has(name));
  for (const { value, path } of setBlocks(context)) {
    for (const key of Object.keys(value)) {
      const name = variableOf(key);
      if (name.includes("{")) continue;
      if (name.includes(".") || ["ctx", "iter", "workload"].includes(name)) {
        context.refusedKey(
          [...path, key],
          "A `set` writes a whole variable, and never the workload: write `ctx.name`.",
        );
      } else if (!readers.has(name) && name.length >= SHORTEST_CHECKED_NAME) {
        const meant = context.meant(name, read);
        if (meant === undefined || !isSlip(name, meant) || name.startsWith(meant) || name.endsWith(meant)) continue;
        context.warn([...path, key], `Nothing reads \`${name}\`.`, `Did you mean \`${meant}\`?`);
      }
    }
  }
}

/** Warns of a variable that starts as an empty list or mapping and is read, though nothing ever adds to it. */
function warnOfEmptyVariables(
  context: ParseContext,
  steps: readonly Step[],
  workload: JsonObject,
  readers: Readers,
): void {
  const unread = steps.filter((step) => isUnread(step, readers)).map(({ name }) => name);
  for (const [name, writes] of writesByName(context)) {
    const [path, kinds] = [readers.get(name), writes.map((written) => emptinessOf(written, workload))];
    const startsFilled = Object.hasOwn(workload, name) && !isEmpty(workload[name]);
    if (path === undefined || kinds.includes(undefined) || startsFilled) continue;
    // An empty default may be an optional input. It is meant to collect only if there are results that go nowhere.
    if (kinds.includes("by default") && unread.length < 2) continue;
    const lost = unread.length > 0 ? ` Nothing reads the results of: ${listed(unread)}.` : "";
    const hint = `Add to it in a \`set\`, as in \`ctx.${name}: "{{ ctx.${name} + [output] }}"\`.${lost}`;
    context.warn(path, `\`${name}\` starts empty, and nothing adds to it.`, hint);
  }
}

function setBlocks({ templates }: ParseContext): Placed<JsonObject>[] {
  return templates.flatMap(({ use, value, path }) =>
    use === "flow" && isObject(value) && SET_KEYS.includes(String(path.at(-1))) ? [{ value, path }] : [],
  );
}

function writesByName(context: ParseContext): Map<string, Json[]> {
  const writes = new Map<string, Json[]>();
  for (const { value } of setBlocks(context)) {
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
function isUnread({ name, body, set, vars, arcs }: Step, readers: Readers): boolean {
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
