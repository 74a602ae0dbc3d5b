import type { Command } from "commander";
import { type AuditStore, openAuditStore } from "../app/audit-store.js";
import { type Keyward, createKeyward } from "../app/keyward.js";
import { type Config, loadConfig } from "../config/index.js";
import { type Log, silentLog } from "../core/log.js";
import { refuseServer } from "./target/server-url.js";
import { warn } from "./terminal.js";

const terminalLog: Log = { ...silentLog, warn: (_, message) => warn(message), error: (_, message) => warn(message) };

export function configOption(command: Command): string | undefined {
  return command.optsWithGlobals<{ config?: string }>().config;
}

export function configOf(command: Command): Config {
  if (command.optsWithGlobals<{ url?: string }>().url !== undefined) refuseServer(command);
  return loadConfig({ file: configOption(command) });
}

/** Opens keyward for the length of one command. */
export async function withKeyward<T>(command: Command, use: (keyward: Keyward) => Promise<T>): Promise<T> {
  refuseServer(command);
  const keyward = await createKeyward(configOf(command), { log: terminalLog });
  return use(keyward).finally(() => keyward.close());
}

/** Opens only the store and the audit log. */
export async function withAuditStore<T>(command: Command, use: (records: AuditStore) => Promise<T>): Promise<T> {
  refuseServer(command);
  const records = await openAuditStore(configOf(command), terminalLog);
  return use(records).finally(() => records.close());
}
