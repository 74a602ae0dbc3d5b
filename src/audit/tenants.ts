import type { JsonObject } from "../core/json.js";
import { inSlices, mapPausing } from "../core/slices.js";
import { type Tenant, type TenantDirectory, tenantChanges } from "../residency/tenants.js";
import type { Database } from "../store/database.js";
import { changeOne } from "../store/statements.js";
import { type AuditWriter, administrative } from "./record.js";

/** Keeps a record far below its size limit. */
const CHANGES_PER_RECORD = 500;

export interface RecordedTenants {
  /** Of the file's bytes. */
  readonly digest: string;
  readonly tenants: TenantDirectory;
}

type TenantRow = [name: string, region: string, ...allowed: string[]];

/**
 * Records who was added, moved or removed since the directory that the store holds, and then stores this one.
 * `previous` spares reading that directory when it is the one that this process has.
 */
export async function adoptTenants(
  database: Database,
  log: AuditWriter,
  next: RecordedTenants,
  previous: RecordedTenants | undefined,
): Promise<void> {
  const [stored] = await database.query<{ digest: string }>("SELECT digest FROM tenant_directory");
  if (stored?.digest === next.digest) return;
  const before = previous?.digest === stored?.digest ? previous : await storedTenants(database);
  const changes = await inSlices(tenantChanges(before?.tenants ?? new Map(), next.tenants));
  // In this order a crash repeats the records; in the other it would lose them.
  for (let start = 0; start < changes.length; start += CHANGES_PER_RECORD) {
    const part = changes.slice(start, start + CHANGES_PER_RECORD) as unknown as JsonObject[];
    await log.append(
      administrative("tenant_change", { client: "operator", detail: { sha256: next.digest, changes: part } }),
    );
  }
  const rowOf = ({ name, region, allowed_regions }: Tenant): string =>
    JSON.stringify([name, region, ...allowed_regions] satisfies TenantRow);
  const rows = `[${(await inSlices(mapPausing(next.tenants.values(), rowOf))).join()}]`;
  const sql = `INSERT INTO tenant_directory (only_row, digest, tenants) VALUES (1, ?, ?)
            ON CONFLICT (only_row) DO UPDATE SET digest = excluded.digest, tenants = excluded.tenants`;
  await changeOne(database, sql, [next.digest, rows]);
}

export async function storedTenants(database: Database): Promise<RecordedTenants | undefined> {
  const [stored] = await database.query<{ digest: string; tenants: string }>("SELECT * FROM tenant_directory");
  if (!stored) return undefined;
  const rows = JSON.parse(stored.tenants) as TenantRow[];
  const tenants = new Map<string, Tenant>();
  const add = ([name, region, ...allowed_regions]: TenantRow): unknown =>
    tenants.set(name.toLowerCase(), { name, region, allowed_regions });
  await inSlices(mapPausing(rows, add));
  return { digest: stored.digest, tenants };
}
