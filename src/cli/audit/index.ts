import type { Command } from "commander";
import { describeJump } from "../../audit/clock-jumps.js";
import { jumpsIn } from "../../audit/evidence/coverage.js";
import { unprovedUpTo } from "../../audit/evidence/proofs.js";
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
import { acknowledgeCommand } from "./witnesses.js";

export function auditCommand(): Command {
  const audit = command("audit", "Read, export and verify the audit log", "keyward audit report --since 30d");
  const commands = [
    listCommand,
    reportCommand,
    exportCommand,
    verifyCommand,
    attestCommand,
    keyCommand,
    pruneCommand,
    acknowledgeCommand,
  ];
  for (const create of commands) audit.addCommand(create());
  return audit;
}

function exportCommand(): Command {
  const example = "keyward audit export --since 2026-Q1 --until 2026-Q1 --out evidence/";
  return withFilterOptions(command("export", "Write signed evidence that can be checked offline", example))
    .requiredOption("--out <directory>", "where to write it")
    .option(
      "--findings",
      "only refusals, violations, exceptions, crossings and administrative acts, with proof that none is missing",
    )
    .addOption(jsonOption())
    .action(async ({ out, findings, json }: { out: string; findings?: boolean; json?: boolean }, self: Command) => {
      const request = { directory: out, filter: filterOf(self), client: OPERATOR, findings };
      const manifest = await withAudit(self, (audit) => audit.evidence.export(request));
      if (json) await printJson(manifest);
      else
        await print(
          `Wrote ${counted(manifest.count, findings ? "finding" : "record")} to ${out}, signed by ${manifest.public_key}`,
        );
      const { until } = manifest.period;
      if (until !== manifest.exported_at && until !== request.filter.until) {
        const cause = "A clock had run ahead, and later records of the period are dated after it.";
        warn(`The export is complete only until ${until}. ${cause}`, "Export again without --until.");
      }
      for (const jump of jumpsIn(manifest.clock_jumps ?? [], manifest.period)) warn(describeJump(jump));
      if (findings && manifest.chains.some((chain) => unprovedUpTo(chain) !== undefined)) {
        warn(
          "No checkpoint commits to the findings among the records that 0.1.0 wrote, so one of those could be missing.",
          "`attest` needs a complete export of that time.",
        );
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
    .option("--force", "also prune records that fail verification or were never exported")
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
      if (options.dryRun && !options.force && pruning.unexported > 0) {
        warn(
          `No complete export has held ${counted(pruning.unexported, "record")} of these.`,
          "Export them, or add --force.",
        );
      }
    });
}
