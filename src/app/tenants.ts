import { stat } from "node:fs/promises";
import { administrative } from "../audit/record.js";
import { type RecordedTenants, adoptTenants, storedTenants } from "../audit/tenants.js";
import type { Config } from "../config/index.js";
import { KeywardError } from "../core/errors.js";
import type { Log } from "../core/log.js";
import type { PeriodicJob } from "../core/periodic.js";
import { type Problem, isError, placeOf, problemsOf } from "../core/problems.js";
import { Geography } from "../residency/geography.js";
import { emptyLivePolicy } from "../residency/live-policy.js";
import { type TenantFile, readTenantFile } from "../residency/tenant-file.js";
import type { TenantDirectory } from "../residency/tenants.js";
import type { AuditStore } from "./audit-store.js";

const POLL_MS = 200;

/** One reading of the tenant file. */
interface LoadedTenants extends RecordedTenants {
  readonly config: Config;
  /** The file's size, times and inode when it was read. */
  readonly version: string;
  /** With an error among them, `tenants` is the last good directory. */
  readonly problems: readonly Problem[];
}

/** Follows the tenant file. A change is recorded before it applies, and a broken file changes nothing. */
export class TenantWatcher implements PeriodicJob {
  readonly name = "apply the tenant file";
  readonly everyMs = POLL_MS;
  #loaded: LoadedTenants | undefined;
  #lastSeen: string | undefined;

  constructor(
    private readonly auditStore: Pick<AuditStore, "store" | "audit">,
    private readonly log: Log,
    private readonly onChange: () => void,
  ) {}

  /** The file's warnings, or the errors for which it was refused. */
  get problems(): readonly Problem[] {
    return this.#loaded?.problems ?? [];
  }

  get directory(): TenantDirectory {
    return this.#loaded?.tenants ?? emptyLivePolicy.tenants;
  }

  /** Reads and records the file of a new configuration. The function that it returns puts that in force. */
  async prepare(config: Config): Promise<() => void> {
    const loaded = config.tenants && (await this.#load(config, await versionOf(config.tenants.file)));
    return () => void (this.#loaded = loaded);
  }

  async run(): Promise<void> {
    const current = this.#loaded;
    if (!current?.config.tenants) return;
    const version = await versionOf(current.config.tenants.file);
    // A file that is still being written changes between two polls.
    const isSettled = version === this.#lastSeen;
    this.#lastSeen = version;
    if (!isSettled || version === current.version) return;
    const next = await this.#load(current.config, version);
    if (this.#loaded !== current) return;
    this.#loaded = next;
    if (next.digest !== current.digest) this.onChange();
    for (const problem of next.problems.filter((each) => !isError(each))) {
      this.log.warn({ place: placeOf(problem), hint: problem.hint }, problem.message);
    }
  }

  async #load(config: Config, version: string): Promise<LoadedTenants> {
    const { store, audit } = this.auditStore;
    const path = config.tenants?.file ?? "";
    let file: TenantFile;
    try {
      file = await readTenantFile(path, Geography.with(config));
    } catch (fault) {
      const lastGood = this.#loaded ?? (await storedTenants(store.database));
      if (!lastGood || !(fault instanceof KeywardError)) throw fault;
      const { code, message, hint } = fault;
      this.log.error({ code, hint }, `The tenant file was refused, and the last good one stays in force. ${message}`);
      const act = administrative("tenant_change", { client: "operator", detail: { error: message } });
      await audit.append({ ...act, outcome: "failed", code });
      const problems = problemsOf(fault, path);
      return { digest: lastGood.digest, tenants: lastGood.tenants, config, version, problems };
    }
    await adoptTenants(store.database, audit, file, this.#loaded);
    return { ...file, config, version, problems: file.warnings };
  }
}

async function versionOf(file: string): Promise<string> {
  const stats = await stat(file).catch(() => undefined);
  return stats ? [stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join() : "absent";
}
