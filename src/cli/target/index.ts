import type { Command } from "commander";
import { requireStore } from "../audit/options.js";
import { withAuditStore, withKeyward } from "../open.js";
import { withServer } from "./connection.js";
import { localAudit, localRuns, localSecrets } from "./local.js";
import { remoteAudit } from "./remote-audit.js";
import { remoteRuns } from "./remote-runs.js";
import { remoteSecrets } from "./remote-secrets.js";
import { serverUrl } from "./server-url.js";
import type { AuditTarget, RunsTarget, SecretsTarget } from "./types.js";

export function withSecrets<T>(command: Command, use: (secrets: SecretsTarget) => Promise<T>): Promise<T> {
  const url = serverUrl(command);
  if (url === undefined) return withKeyward(command, (keyward) => use(localSecrets(keyward)));
  return withServer(url, (server) => use(remoteSecrets(server)));
}

export function withRuns<T>(command: Command, use: (runs: RunsTarget) => Promise<T>): Promise<T> {
  const url = serverUrl(command);
  if (url === undefined) return withKeyward(command, (keyward) => use(localRuns(keyward)));
  return withServer(url, (server) => use(remoteRuns(server)));
}

/** A local store must exist already, unless `create` is set. */
export function withAudit<T>(
  command: Command,
  use: (audit: AuditTarget) => Promise<T>,
  { create = false }: { readonly create?: boolean } = {},
): Promise<T> {
  const url = serverUrl(command);
  if (url !== undefined) return withServer(url, (server) => use(remoteAudit(server)));
  if (!create) requireStore(command);
  return withAuditStore(command, (store) => use(localAudit(store)));
}
