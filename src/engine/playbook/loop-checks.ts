import { ifValid } from "../../core/errors.js";
import type { Path } from "../../core/problems.js";
import { needsOf, needsOfCondition } from "../../template/index.js";
import type { Needs } from "../../template/types.js";
import { type Loop, type Step, variableOf } from "./model.js";
import type { ParseContext } from "./parse-context.js";
import { ROOTS } from "./templates.js";

/** Refuses what reads as if it worked for each item, and would not. */
export function checkLoop(
  context: ParseContext,
  { loop, when, body }: Step,
  path: Path,
  isOuterName: (name: string) => boolean,
): void {
  if (!loop) return;
  if (!isOuterName(loop.iterator) && !ROOTS.has(loop.iterator) && reads(() => needsOfCondition(when), loop.iterator)) {
    const message = `\`when\` is tested once, before the loop, where there is no \`${loop.iterator}\`.`;
    context.error([...path, "when"], message, "Choose the items in `loop.in`, with `select` or `selectattr`.");
  }
  if (!overlaps(loop)) return;
  // An item reads its own value of these, whatever other items write.
  const ownNames = new Set([loop.iterator, ...body.tasks.map(({ label }) => label)]);
  const blocks = body.tasks.flatMap((task) => [task.set, ...task.rules.map((rule) => rule.set)]);
  for (const key of blocks.flatMap((block) => Object.keys(block)))
    if (!key.startsWith("ctx.")) ownNames.add(variableOf(key));
  for (const { set, rules } of body.tasks) {
    for (const block of [set, ...rules.map((rule) => rule.set)]) {
      for (const [key, value] of Object.entries(block)) {
        if (ownNames.has(variableOf(key)) || !reads(() => needsOf(value), variableOf(key))) continue;
        const message = `Items that run at once would each add to the same old \`${key}\`, and all but the last would be lost.`;
        const hint = "Add up `output.results` in the step's own `set`, or make the loop sequential.";
        context.error([...path, "loop"], message, hint);
      }
      // What a rule writes may not be written.
      if (block === set) for (const key of Object.keys(set)) ownNames.add(variableOf(key));
    }
  }
}

function overlaps(loop: Loop): boolean {
  if (loop.mode === "cursor") return loop.rowConcurrency !== 1 || (loop.maxInFlight ?? 1) !== 1;
  return loop.mode === "parallel" && loop.maxInFlight !== 1;
}

function reads(findNeeds: () => Needs, name: string): boolean {
  // A template that does not parse has a finding of its own.
  const paths = ifValid(findNeeds)?.paths ?? [];
  return paths.some(([root, key]) => (["ctx", "iter"].includes(root) ? key : root) === name);
}
