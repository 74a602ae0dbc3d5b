import type { AuditStore } from "../../app/audit-store.js";
import type { Keyward } from "../../app/keyward.js";
import { watchEntries } from "../../keychain/watch.js";
import type { AuditTarget, RunsTarget, SecretsTarget } from "./types.js";

export function localSecrets({ keychain, operator: caller }: Keyward): SecretsTarget {
  /** Plans leave no record, so a name that was only tried is not recorded as a failure. */
  async function firstThatExists(names: readonly string[]): Promise<string | undefined> {
    for (const name of names) {
      if ((await keychain.plan({ name, caller })).error?.code !== "entry_not_found") return name;
    }
    return undefined;
  }
  return {
    async resolve(names, options) {
      const name = (names.length > 1 ? await firstThatExists(names) : undefined) ?? names[0];
      return keychain.resolve({ ...options, name, caller, inProcess: true });
    },
    revoke: (request) => keychain.revoke(request, caller),
    watch: (names, options) => watchEntries(keychain, { ...options, names, caller }),
  };
}

export function localRuns(keyward: Keyward): RunsTarget {
  return {
    ...keyward.engine,
    isRemote: false,
    start: (request) => keyward.start(request),
    retry: (request) => keyward.retry(request),
  };
}

export function localAudit({ audit, config }: AuditStore): AuditTarget {
  return { ...audit, region: () => Promise.resolve(config.region) };
}
