import type { Command } from "commander";
import type { Revocation } from "../keychain/revoke/types.js";
import { command, jsonOption, setOption } from "./command.js";
import { exitStatus } from "./failure.js";
import { printTable } from "./table.js";
import { withSecrets } from "./target/index.js";
import { counted, print, printJson, warn } from "./terminal.js";

interface Options {
  readonly client?: string;
  readonly entry?: string;
  readonly set?: Record<string, string>;
  readonly json?: boolean;
}

export function revokeCommand(): Command {
  return command(
    "revoke",
    "Drop cached values and revoke leases, on every server of the store and at brokers",
    "keyward revoke --client acme-worker",
    "keyward revoke --entry orders_db --set tenant=acme",
  )
    .option("--client <name>", "a client, or one of its subjects as <client>/<subject>")
    .option("--entry <name>", "an entry, for every client unless --client is given")
    .addOption(setOption())
    .addOption(jsonOption())
    .action(async ({ client, entry, set: workload, json }: Options, self: Command) => {
      const revocation = await withSecrets(self, (secrets) => secrets.revoke({ client, entry, workload }));
      await (json ? printJson(revocation) : printRevocation(revocation));
      if (!revocation.complete) process.exitCode = exitStatus.failed;
    });
}

async function printRevocation({ leases, brokers }: Revocation): Promise<void> {
  const revoked = leases.filter(({ error }) => error === undefined);
  await print(
    `Revoked ${counted(revoked.length, "lease")}. Every server of the store drops its cached values within a second.`,
  );
  if (leases.length > 0) {
    const rows = leases.map(({ client, user, lease_id, error }) => [
      client,
      user,
      lease_id,
      error === undefined ? "revoked" : "pending",
    ]);
    await printTable(["client", "user", "lease", "status"], rows);
  }
  for (const error of new Set(leases.flatMap((lease) => lease.error ?? []))) {
    warn(error, "A running server goes on trying until the lease expires.");
  }
  for (const { region, error, dropped = 0, revoked = 0, pending = 0 } of brokers) {
    if (error !== undefined) warn(error, "Nothing was revoked there. Run this again, or run it in that region.");
    else
      await print(
        `The broker for ${region} dropped ${counted(dropped, "value")} and revoked ${counted(revoked, "lease")}.`,
      );
    if (pending > 0)
      warn(`The broker for ${region} could not yet revoke ${counted(pending, "lease")}.`, "It goes on trying.");
  }
}
