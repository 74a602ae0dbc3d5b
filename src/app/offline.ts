import type { Config } from "../config/index.js";
import type { Problem } from "../core/problems.js";
import { EntryCache } from "../keychain/entries/entry-cache.js";
import { warningsOf } from "../keychain/entries/warnings.js";
import { createBackends } from "../providers/index.js";
import { Geography } from "../residency/geography.js";
import { emptyLivePolicy } from "../residency/live-policy.js";
import { readTenantFile } from "../residency/tenant-file.js";

/** A configuration with its tenant file, ready to judge requests with no store, no exception and no call. */
export interface OfflinePolicy {
  readonly entryCache: EntryCache;
  /** Those that take compiling every entry to find. */
  entryWarnings(): Problem[];
  /** All that `serve` would warn of. */
  warnings(): Problem[];
}

/** Throws `invalid_config` when the tenant file is broken. */
export async function readOffline(config: Config): Promise<OfflinePolicy> {
  const file = config.tenants && (await readTenantFile(config.tenants.file, Geography.with(config)));
  const backends = createBackends({ settings: config.providers });
  const entryCache = new EntryCache(config, backends, { ...emptyLivePolicy, ...(file && { tenants: file.tenants }) });
  const entryWarnings = (): Problem[] =>
    warningsOf(config, entryCache.compileContext).map((finding) => config.place(finding));
  return {
    entryCache,
    entryWarnings,
    warnings: () => [...config.warnings, ...entryWarnings(), ...(file?.warnings ?? [])],
  };
}
