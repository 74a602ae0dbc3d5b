import type { Command } from "commander";
import { describeLoss } from "../../audit/witness/statements.js";
import { command, jsonOption } from "../command.js";
import { exitStatus } from "../failure.js";
import { withAuditStore } from "../open.js";
import { refuseServer } from "../target/server-url.js";
import { print, printJson, printable, warn } from "../terminal.js";
import { OPERATOR, requireStore } from "./options.js";

export const UNVOUCHED_HINT =
  "Add the exports of its witnesses, or pass --checkpoints with your copy of each region's.";
export const RESTORE_HINT = "If the store was restored from a backup, run `keyward audit acknowledge --reason TEXT`.";
export const OTHER_LOGS_HINT =
  "If this store replaced that one, keep its exports. If both run, give each its own `peer` client.";

export function describeOtherLogs(region: string, logs: readonly string[]): string {
  return `The witness in '${region}' also holds ${logs.join(", ")} from this peer, which is another store's log.`;
}

export function acknowledgeCommand(): Command {
  return command(
    "acknowledge",
    "After a restore from a backup, record here and at the witnesses that records were lost",
    'keyward audit acknowledge --reason "Restored the backup of 3 March after a disk failure"',
  )
    .requiredOption("--reason <text>", "what happened; auditors will read it")
    .addOption(jsonOption())
    .action(async ({ reason, json }: { reason: string; json?: boolean }, self: Command) => {
      // No route does this, so that a stolen token cannot excuse a rollback.
      refuseServer(self);
      requireStore(self);
      const result = await withAuditStore(self, ({ audit }) =>
        audit.evidence.acknowledge({ reason, client: OPERATOR }),
      );
      if (json) await printJson(result);
      else if (result.losses.length === 0)
        await print("Nothing to acknowledge: no checkpoint at hand names a lost record.");
      else for (const loss of result.losses) await print(printable(describeLoss(loss)));
      if (result.unreachable.length === 0) return;
      warn(`The witness in ${result.unreachable.join(", ")} could not be told.`, "Run this again when it is back.");
      process.exitCode = exitStatus.failed;
    });
}
