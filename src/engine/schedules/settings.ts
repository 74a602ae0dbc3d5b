import * as z from "zod";
import type { JsonObject } from "../../core/json.js";
import type { Finding } from "../../core/problems.js";
import { didYouMean } from "../../core/suggest.js";
import { cronProblem, isTimeZone } from "./times.js";

const MAX_SCHEDULES = 1_000;

const schedule = z.strictObject({
  name: z
    .string()
    .regex(/^[\w./-]{1,100}$/, "must be 1 to 100 letters, digits, dots, slashes, hyphens or underscores")
    .describe("What commands and metrics call it."),
  playbook: z.string().min(1).describe("A path in the catalog of `client`. Its latest version runs."),
  cron: z
    .string()
    .trim()
    .superRefine((text, context) => {
      const message = cronProblem(text);
      const hint = 'Write minute, hour, day, month and weekday, as in "0 2 * * *". A sixth field, first, is seconds.';
      if (message !== undefined) context.addIssue({ code: "custom", message, params: { hint } });
    })
    .describe("Five fields, or six with seconds first."),
  timezone: z
    .string()
    .refine(isTimeZone, { error: "is not a time zone", params: { hint: "Name it as in Europe/Berlin or UTC." } })
    .default("UTC")
    .describe("The time zone that `cron` is read in."),
  client: z.string().min(1).describe("The client whose grants and team its runs have."),
  payload: z
    .record(z.string(), z.custom<JsonObject[string]>())
    .default({})
    .describe("Laid over the workload, with `scheduled_at`."),
  overlap: z.enum(["skip", "allow"]).default("skip").describe("Whether a time is skipped while the last run goes on."),
});

export type ScheduleSettings = z.output<typeof schedule>;

export const schedulesSettings = z
  .array(schedule)
  .max(MAX_SCHEDULES)
  .default([])
  .describe("Playbooks that `serve` starts at set times.");

interface ScheduleClient {
  readonly name: string;
  readonly roles: readonly string[];
  readonly oidc?: unknown;
  readonly certificate?: unknown;
}

export function checkSchedules(schedules: readonly ScheduleSettings[], clients: readonly ScheduleClient[]): Finding[] {
  const byName = new Map(clients.map((client) => [client.name, client]));
  const seen = new Set<string>();
  return schedules.flatMap(({ name, client: clientName }, index): Finding[] => {
    const refuse = (key: string, message: string, hint: string): Finding[] => [
      { path: ["schedules", index, key], message, hint },
    ];
    if (seen.has(name)) return refuse("name", `Two schedules are named \`${name}\`.`, "Rename one.");
    seen.add(name);
    const client = byName.get(clientName);
    if (!client) {
      return refuse(
        "client",
        `There is no client \`${clientName}\`.`,
        didYouMean(clientName, byName.keys()) ?? "Add it under `clients`.",
      );
    }
    if (client.oidc ?? client.certificate) {
      return refuse("client", `\`${clientName}\` stands for many subjects.`, "Name a client that has a token.");
    }
    const mayRun = client.roles.includes("execute") || client.roles.includes("admin");
    return mayRun ? [] : refuse("client", `\`${clientName}\` may not run playbooks.`, "Give it the role `execute`.");
  });
}
