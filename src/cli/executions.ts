import { type Command, Option } from "commander";
import { prune } from "../app/retention.js";
import { toolboxFor } from "../app/toolbox.js";
import { timeSchema } from "../audit/filter.js";
import { TIME_FORMS } from "../audit/times.js";
import { parseShape } from "../core/shape.js";
import type { ExecutionStatus } from "../engine/drivers/engine-types.js";
import { requireStore } from "./audit/options.js";
import { command, jsonOption, positiveInteger } from "./command.js";
import { downloadCommand } from "./download.js";
import { withAuditStore } from "./open.js";
import { printResult } from "./run/result.js";
import { printTable } from "./table.js";
import { withRuns } from "./target/index.js";
import { refuseServer } from "./target/server-url.js";
import { counted, print, printJson, remark } from "./terminal.js";

const EVENTS_SHOWN = 2_000;

interface ListOptions {
  readonly status?: string;
  readonly path?: string;
  readonly limit: number;
  readonly json?: boolean;
}

export function executionsCommand(): Command {
  return command("executions", "List, inspect, cancel and delete executions", "keyward executions list --status failed")
    .addCommand(listCommand(), { isDefault: true })
    .addCommand(showCommand())
    .addCommand(cancelCommand())
    .addCommand(downloadCommand())
    .addCommand(pruneCommand());
}

function listCommand(): Command {
  const statuses = ["running", "completed", "failed", "cancelled"];
  return command("list", "List executions, newest first", "keyward executions list --status failed --path reports/")
    .addOption(new Option("--status <status>", "only those in this state").choices(statuses))
    .option("--path <text>", "only playbooks whose path holds this text")
    .option("--limit <count>", "how many to list", positiveInteger, 50)
    .addOption(jsonOption())
    .action(async ({ status, path, limit, json }: ListOptions, self: Command) => {
      const filter = { status: status?.toUpperCase() as ExecutionStatus | undefined, path, limit };
      const found = await withRuns(self, ({ executions }) => executions.list(filter));
      if (json) return printJson(found);
      const rows = found.map((each) => [each.execution_id, each.path, each.status, each.started_at, each.completed_at]);
      return printTable(["id", "playbook", "status", "started", "ended"], rows);
    });
}

function showCommand(): Command {
  return command("show", "Show an execution's steps and results, masked", "keyward executions show 3948571203 --events")
    .argument("<id>", "the execution's id")
    .option("--events", `show its latest ${EVENTS_SHOWN} events instead`)
    .addOption(jsonOption())
    .action((id: string, options: { events?: boolean; json?: boolean }, self: Command) =>
      withRuns(self, async ({ executions }) => {
        if (!options.events) return printResult(await executions.progress(id), options.json);
        const events = (await executions.events(id, { limit: EVENTS_SHOWN })).events.toReversed();
        if (options.json) return printJson(events);
        const rows = events.map((each) => [each.created_at, each.event_type, each.node_name, each.status, each.error]);
        return printTable(["time", "event", "step", "status", "error"], rows);
      }),
    );
}

function cancelCommand(): Command {
  return command("cancel", "Cancel an execution and its children", "keyward executions cancel 3948571203")
    .argument("<id>", "the execution's id")
    .option("--reason <text>", "why, for the execution's record")
    .addOption(jsonOption())
    .action(async (id: string, options: { reason?: string; json?: boolean }, self: Command) => {
      const cancelled = await withRuns(self, (runs) => runs.cancel(id, options.reason));
      if (options.json) await printJson({ execution_id: id, status: "cancelled", cancelled_executions: cancelled });
      else remark(`Cancelled ${cancelled.join(", ")}.`);
    });
}

function pruneCommand(): Command {
  return command("prune", "Delete ended executions, and all that they stored", "keyward executions prune --before 90d")
    .requiredOption("--before <time>", `delete those that ended earlier: ${TIME_FORMS}`)
    .option("--dry-run", "only count")
    .addOption(jsonOption())
    .action(async (options: { before: string; dryRun?: boolean; json?: boolean }, self: Command) => {
      const { dryRun = false } = options;
      const before = parseShape(timeSchema("start"), options.before, "invalid_request", ["before"]);
      refuseServer(self);
      requireStore(self);
      const count = await withAuditStore(self, ({ store, config }) =>
        prune({ store, toolbox: toolboxFor(config) }, { before, dryRun }),
      );
      if (options.json) await printJson({ count, before, dry_run: dryRun });
      else
        await print(`${dryRun ? "Would prune" : "Pruned"} ${counted(count, "execution")} that ended before ${before}.`);
    });
}
