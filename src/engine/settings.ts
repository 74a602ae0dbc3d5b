import * as z from "zod";
import { type SettingsContext, duration } from "../core/settings.js";
import { temporalSettings } from "./drivers/temporal/settings.js";
import { toolSettings } from "./tools/settings.js";

const MIB = 2 ** 20;
const HOUR_MS = 3_600_000;

export type EngineSettings = z.output<ReturnType<typeof engineSettings>>;

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- the settings' type is inferred from it
export function engineSettings(context: Pick<SettingsContext, "path" | "secret">) {
  return z
    .strictObject({
      errors: z
        .enum(["strict", "lenient"])
        .default("strict")
        .describe("Under `lenient`, a tool that ran and reports an error neither stops its branch nor fails the run."),
      max_step_runs: limit(100_000).describe("Step runs in one execution."),
      max_task_runs: limit(1_000_000).describe("Task runs in one run of a pipeline."),
      max_loop_items: limit(1_000_000).describe("Items of one loop."),
      max_in_flight: limit(64).describe("The most items of one loop, or of one cursor frame, that run at once."),
      max_result_bytes: limit(128 * MIB, 250 * MIB).describe("One result or variable, as JSON."),
      max_output_bytes: limit(1024 * MIB).describe("The outputs of one execution, and the files kept for its retry."),
      max_child_depth: limit(16).describe("Levels of child playbooks below an execution."),
      max_running: limit(5_000).describe("Executions, children included, that one process starts and drives at once."),
      lease: duration
        .pipe(z.number().min(100))
        .prefault("30s")
        .describe("How long after a process on another host falls silent its executions can be resumed."),
      shutdown_grace: duration.prefault("5s").describe("How long a shutdown waits for tool calls that are under way."),
      retention: duration
        // A bare `90` is seconds, and would delete nearly every execution.
        .refine((ms) => ms >= HOUR_MS, "must be an hour or more, such as 90d")
        .optional()
        .describe("A server or worker deletes executions this long after they end. By default, none is deleted."),
      temporal: temporalSettings(context).optional().describe("Run playbooks on Temporal, by `keyward worker`."),
      ...toolSettings(context),
    })
    .prefault({});
}

export function profileOf({ temporal }: EngineSettings): "local" | "distributed" {
  return temporal ? "distributed" : "local";
}

function limit(usual: number, most: number = Number.MAX_SAFE_INTEGER): z.ZodDefault<z.ZodInt> {
  return z.int().min(1).max(most).default(usual);
}
