import { KeywardError } from "../../core/errors.js";
import type { Path } from "../../core/problems.js";
import { needsOf, needsOfCondition } from "../../template/index.js";
import type { Needs } from "../../template/types.js";
import type { Loop, Step } from "./model.js";
import type { ParseContext } from "./parse-context.js";

/** Refuses what reads as if it worked for each item, and would not. */
export function checkLoop(
  context: ParseContext,
  { loop, when, body }: Step,
  path: Path,
  isOuterName: (name: string) => boolean,
): void {
  if (!loop) return;
  if (!isOuterName(loop.iterator) && reads(() => needsOfCondition(when), loop.iterator)) {
    const message = `\`when\` is tested once, before the loop, where there is no \`${loop.iterator}\`.`;
    context.error([...path, "when"], message, "Choose the items in `loop.in`, with `select` or `selectattr`.");
  }
  if (!overlaps(loop)) return;
  const blocks = body.tasks.flatMap((task) => [task.set, ...task.rules.map((rule) => rule.set)]);
  for (const [key, value] of blocks.flatMap((block) => Object.entries(block))) {
    if (!key.startsWith("ctx.") || !reads(() => needsOf(value), key.slice("ctx.".length))) continue;
    const message = `Items that run at once would each add to the same old \`${key}\`, and all but the last would be lost.`;
    context.error(
      [...path, "loop"],
      message,
      "Add up `output.results` in the step's own `set`, or make the loop sequential.",
    );
  }
}

function overlaps(loop: Loop): boolean {
  if (loop.mode === "cursor") return loop.rowConcurrency !== 1 || (loop.maxInFlight ?? 1) !== 1;
  return loop.mode === "parallel" && loop.maxInFlight !== 1;
}

function reads(findNeeds: () => Needs, name: string): boolean {
  try {
    return findNeeds().paths.some(([root, key]) => (["ctx", "iter"].includes(root) ? key : root) === name);
  } catch (error) {
    // A template that does not parse has a finding of its own.
    if (error instanceof KeywardError) return false;
    throw error;
  }
}
