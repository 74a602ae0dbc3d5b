import { hasCode } from "../../core/errors.js";
import type { Database, Statement } from "../database.js";
import { type DataKeyRow, unwrap } from "./data-keys.js";
import type { Keyring } from "./keyring.js";
import type { MasterKey } from "./master-key.js";

export interface RotationOptions {
  readonly batchSize?: number | undefined;
  readonly maxBatches?: number | undefined;
  /** Only moves what an earlier rotation left behind to the current key. */
  readonly finishOnly?: boolean;
}

export interface RewrapCounts {
  processed: number;
  rewrapped: number;
  /** Removed or rewrapped by another process in the meantime. */
  skipped: number;
  /** Damaged, or under a master key that this process does not hold. */
  failed: number;
}

export interface Rotation {
  readonly version: number;
  readonly fingerprint: string;
  /** By kind of owner: `credential`, `execution` and so on. */
  readonly counts: Readonly<Record<string, RewrapCounts>>;
  /** Data keys still under an older master key. At 0, the older keys are needed for backups only. */
  readonly remaining: number;
}

export interface KeyStatus {
  readonly version: number;
  readonly fingerprint: string;
  readonly current: boolean;
  /** The data keys under this master key, by kind of owner. */
  readonly counts: Readonly<Record<string, number>>;
}

const DEFAULT_BATCH_SIZE = 200;

/** Every data key names its master key, so the store can be read after any batch. */
export async function rotate(database: Database, keyring: Keyring, options: RotationOptions): Promise<Rotation> {
  const { batchSize = DEFAULT_BATCH_SIZE, maxBatches = Infinity } = options;
  if (!options.finishOnly) await keyring.advance();
  const target = await keyring.current();
  const counts: Record<string, RewrapCounts> = {};
  let after: string | undefined = "";
  for (let batch = 0; batch < maxBatches && after !== undefined; batch++) {
    const rows: DataKeyRow[] = await database.query(
      "SELECT * FROM data_keys WHERE owner > ? AND master_key <> ? ORDER BY owner LIMIT ?",
      [after, target.fingerprint, batchSize],
    );
    const updates = await Promise.all(rows.map((row) => rewrap(keyring, row, target)));
    const changes = await database.commit(updates.filter((update) => update !== undefined));
    rows.forEach(({ owner }, index) => {
      const kind = (counts[kindOf(owner)] ??= { processed: 0, rewrapped: 0, skipped: 0, failed: 0 });
      kind.processed++;
      if (updates[index]) kind[changes.shift() ? "rewrapped" : "skipped"]++;
      else kind.failed++;
    });
    after = rows.at(-1)?.owner;
  }
  const versions = await keyStatus(database);
  const older = versions.filter(({ current }) => !current).flatMap((key) => Object.values(key.counts));
  return {
    version: versions.find(({ fingerprint }) => fingerprint === target.fingerprint)?.version ?? 0,
    fingerprint: target.fingerprint,
    counts,
    remaining: older.reduce((sum, count) => sum + count, 0),
  };
}

/** Oldest version first. */
export async function keyStatus(database: Database): Promise<KeyStatus[]> {
  const kind =
    database.dialect === "sqlite" ? "substr(owner, 1, instr(owner || ':', ':') - 1)" : "split_part(owner, ':', 1)";
  const groups = await database.query<{ master_key: string; kind: string; total: number }>(
    `SELECT master_key, ${kind} AS kind, count(*) AS total FROM data_keys GROUP BY 1, 2`,
  );
  const keys = await database.query<{ version: number; fingerprint: string }>(
    "SELECT version, fingerprint FROM master_keys ORDER BY version",
  );
  return keys.map((key) => {
    const under = groups.filter(({ master_key }) => master_key === key.fingerprint);
    return {
      ...key,
      current: key === keys.at(-1),
      counts: Object.fromEntries(under.map((row) => [row.kind, row.total])),
    };
  });
}

async function rewrap(keyring: Keyring, row: DataKeyRow, target: MasterKey): Promise<Statement | undefined> {
  try {
    return {
      sql: "UPDATE data_keys SET master_key = ?, wrapped = ? WHERE owner = ? AND wrapped = ?",
      params: [target.fingerprint, target.encrypt(await unwrap(keyring, row), row.owner), row.owner, row.wrapped],
    };
  } catch (error) {
    if (hasCode(error, "decryption_failed")) return undefined;
    throw error;
  }
}

function kindOf(owner: string): string {
  return owner.replace(/:.*/s, "");
}
