import type { Command } from "commander";
import { timeSchema } from "../../audit/filter.js";
import { TIME_FORMS } from "../../audit/times.js";
import { parseShape } from "../../core/shape.js";
import { command, jsonOption } from "../command.js";
import { exitStatus } from "../failure.js";
import { withAuditStore } from "../open.js";
import { withAudit } from "../target/index.js";
import { refuseServer } from "../target/server-url.js";
import { counted, print, printJson, warn } from "../terminal.js";
import { attestCommand } from "./attest.js";
import { listCommand } from "./list.js";
import { OPERATOR, filterOf, requireStore, withFilterOptions } from "./options.js";
import { reportCommand } from "./report.js";
import { verifyCommand } from "./verify.js";

export function auditCommand(): Command {
  const audit = command("audit", "Read, export and verify the audit log", "keyward audit report --since 30d");
  const commands = [listCommand, reportCommand, exportCommand, verifyCommand, attestCommand, keyCommand, pruneCommand];
  for (const create of commands) audit.addCommand(create());
  return audit;
}

function exportCommand(): Command {
  const example = "keyward audit export --since 2026-Q1 --until 2026-Q1 --out evidence/";
  return withFilterOptions(command("export", "Write signed evidence that can be checked offline", example))
    .requiredOption("--out <directory>", "where to write it")
    .addOption(jsonOption())
    .action(async ({ out, json }: { out: string; json?: boolean }, self: Command) => {
      const request = { directory: out, filter: filterOf(self), client: OPERATOR };
      const manifest = await withAudit(self, (audit) => audit.evidence.export(request));
      if (json) await printJson(manifest);
      else await print(`Wrote ${counted(manifest.count, "record")} to ${out}, signed by ${manifest.public_key}`);
      const { until } = manifest.period;
      if (until !== manifest.exported_at && until !== request.filter.until) {
        const cause = "A clock had run ahead, and later records of the period are dated after it.";
        warn(`The export is complete only until ${until}. ${cause}`, "Export again without --until.");
      }
      const [fault] = manifest.faults;
      if (!fault) return;
      warn(`The log was altered, and the export says so. ${fault.message}`, "Run `keyward audit verify`.");
      process.exitCode = exitStatus.failed;
    });
}

function keyCommand(): Command {
  return command(
    "key",
    "Print each writer with its public key, as lines of a roster",
    "keyward audit key >> roster.jsonl",
  )
    .addOption(jsonOption())
    .action((_: unknown, self: Command) =>
      withAudit(
        self,
        async (audit) => {
          const region = await audit.region();
          for (const { writer, public_key } of await audit.evidence.chains()) {
            await print(JSON.stringify({ writer, public_key, region }));
          }
        },
        { create: true },
      ),
    );
}

interface PruneOptions {
  readonly before: string;
  readonly dryRun?: boolean;
  readonly force?: boolean;
  readonly json?: boolean;
}

function pruneCommand(): Command {
  return command("prune", "Delete old records, leaving the rest verifiable", "keyward audit prune --before 400d")
    .requiredOption("--before <time>", `delete what is older: ${TIME_FORMS}`)
    .option("--dry-run", "only count")
    .option("--force", "prune records that fail verification too")
    .addOption(jsonOption())
    .action(async ({ json, ...options }: PruneOptions, self: Command) => {
      const before = parseShape(timeSchema("start"), options.before, "invalid_request", ["before"]);
      // No route deletes records, so that a stolen token cannot erase its own use.
      refuseServer(self);
      requireStore(self);
      const pruning = await withAuditStore(self, ({ audit }) =>
        audit.evidence.prune({ ...options, before, client: OPERATOR }),
      );
      if (json) await printJson(pruning);
      else
        await print(
          `${options.dryRun ? "Would prune" : "Pruned"} ${counted(pruning.count, "record")} from before ${before}.`,
        );
    });
}
