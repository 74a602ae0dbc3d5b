import type { Command } from "commander";
import { KeywardError } from "../core/errors.js";
import { copyStore } from "../store/copy.js";
import { openDatabase } from "../store/index.js";
import { requireSqliteStore } from "./audit/options.js";
import { command, jsonOption } from "./command.js";
import { configOf } from "./open.js";
import { printTable } from "./table.js";
import { printJson, remark } from "./terminal.js";

export function storeCommand(): Command {
  const summary = "Copy the SQLite store under `data` into the empty database at `store.postgres`";
  const copyCommand = command("copy", summary, "keyward store copy").addOption(jsonOption()).action(copy);
  return command("store", "Move a store to PostgreSQL", "keyward store copy").addCommand(copyCommand);
}

async function copy({ json }: { json?: boolean }, self: Command): Promise<void> {
  const { data: directory, store, master_key } = configOf(self);
  if (!store.postgres) {
    const hint = "Add `store: { postgres: { env: DATABASE_URL } }` to the configuration.";
    throw new KeywardError("invalid_config", "`store.postgres` is not set, so there is nowhere to copy to.", hint);
  }
  requireSqliteStore(directory);
  const to = await openDatabase({ directory, postgres: store.postgres.read(), timeout: store.timeout });
  const from = await openDatabase({ directory });
  const counts = await copyStore(from, to).finally(() => Promise.all([from.close(), to.close()]));
  await (json ? printJson(counts) : printTable(["table", "rows"], Object.entries(counts)));
  if (!master_key) remark(`Every replica needs the master key, which is in ${directory}. See docs/storage.md.`);
}
