import type { Command } from "commander";
import { command, jsonOption } from "./command.js";
import { exitStatus } from "./failure.js";
import { withAuditStore } from "./open.js";
import { printTable } from "./table.js";
import { counted, print, printJson, warn } from "./terminal.js";

export function keysCommand(): Command {
  return command("keys", "Rotate the master key, and see what each version still protects", "keyward keys rotate")
    .addCommand(rotateCommand())
    .addCommand(statusCommand());
}

function rotateCommand(): Command {
  return command("rotate", "Move every stored secret under a new master key; safe while serving", "keyward keys rotate")
    .addOption(jsonOption())
    .action((options: { json?: boolean }, self: Command) =>
      withAuditStore(self, async ({ store, audit }) => {
        const rotation = await store.rotate();
        const { version, fingerprint, remaining } = rotation;
        const rewrapped = Object.values(rotation.counts).reduce((sum, counts) => sum + counts.rewrapped, 0);
        await audit.note("key_rotation", {
          client: "operator",
          detail: { version, fingerprint, rewrapped, remaining },
        });
        if (options.json) await printJson(rotation);
        else
          await print(`Moved ${counted(rewrapped, "data key")} under master key version ${version} (${fingerprint}).`);
        if (remaining === 0) return;
        warn(
          `${counted(remaining, "data key")} could not be moved.`,
          "List every older key under `previous_master_keys`, then run this again.",
        );
        process.exitCode = exitStatus.failed;
      }),
    );
}

function statusCommand(): Command {
  return command("status", "Count the data keys under each version of the master key", "keyward keys status")
    .addOption(jsonOption())
    .action(async (options: { json?: boolean }, self: Command) => {
      const keys = await withAuditStore(self, ({ store }) => store.keyStatus());
      if (options.json) return printJson(keys);
      const rows = keys.map(({ version, fingerprint, current, counts }) => {
        return [version, fingerprint, current ? "yes" : "no", counts.credential ?? 0, counts.execution ?? 0];
      });
      return printTable(["version", "fingerprint", "current", "credentials", "executions"], rows);
    });
}
