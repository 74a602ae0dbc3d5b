import { counted } from "../../core/text.js";
import type { ItemCounts, StepResult } from "../../engine/drivers/engine-types.js";
import { describeItems } from "../../engine/drivers/item-counts.js";
import type { StepTimes } from "../../engine/drivers/timeline.js";
import type { Step } from "../../engine/playbook/model.js";
import type { EntryUse } from "./entry-uses.js";

const TONES = { running: "brokered", success: "allowed", error: "denied", skipped: "idle", cancelled: "failed" };

export interface StepView {
  readonly name: string;
  /** The id of its box in the graph. */
  readonly anchor: string;
  readonly status: string;
  readonly tone: string;
  /** Its tools, and its loop. */
  readonly work: string;
  readonly loops: boolean;
  readonly next: readonly string[];
  readonly uses: readonly EntryUse[];
  readonly error: StepResult["error"];
  readonly items: ItemCounts | undefined;
  readonly times: StepTimes | undefined;
  /** Its counts, each as a short phrase. */
  readonly progress: readonly string[];
  /** What holds it up. */
  readonly waiting: string | undefined;
}

export function stepView(
  { name, body, loop, arcs }: Step,
  index: number,
  { result, times, uses }: { result: StepResult | undefined; times: StepTimes | undefined; uses: readonly EntryUse[] },
): StepView {
  const kinds = [...new Set(body.tasks.map(({ kind }) => kind))].join(", ");
  const { error, items } = result ?? {};
  const status = error?.code === "CANCELLED" ? "cancelled" : result?.status;
  const { runs = 0, failedRuns = 0, retry, kept } = times ?? {};
  const retrying = status === "running" && retry && Date.parse(retry.at) > Date.now() ? retry : undefined;
  const passes = runs > 1 || (runs > 0 && status === "running");
  const progress = [
    items && describeItems(items),
    passes && (failedRuns > 0 ? `${failedRuns} of ${counted(runs, "run")} failed` : counted(runs, "run")),
    retrying && `attempt ${retrying.attempt} at ${retrying.at.slice(11, 19)}`,
    kept && "kept",
  ];
  return {
    name,
    anchor: `step-${index + 1}`,
    status: status ?? "not run",
    tone: status === "success" && failedRuns > 0 ? "advisory" : status ? TONES[status] : "idle",
    work: loop ? `${kinds} for each ${loop.iterator}` : kinds,
    loops: loop !== undefined,
    next: [...new Set(arcs.map(({ step }) => step))],
    uses: uses.filter(({ first }) => first.step === name),
    error: status === "cancelled" ? undefined : error,
    items,
    times,
    progress: progress.filter((part) => typeof part === "string"),
    waiting: result?.waiting ?? retrying?.message,
  };
}
