import { type Json, parseJson } from "../core/json.js";
import type { Database } from "../store/database.js";
import { changeOne } from "../store/statements.js";
import { type AuditWriter, administrative } from "./record.js";

export interface RecordedPolicy {
  readonly digest: string;
  /** Entries, rules and grants, as JSON. Never a secret. */
  readonly text: string;
}

/** Keeps the policy under its digest and records the change, unless it is the one in force already. */
export async function adoptPolicy(
  database: Database,
  log: AuditWriter,
  policy: RecordedPolicy,
  client: string,
): Promise<void> {
  const [current] = await database.query<{ digest: string; adopted_at: number }>(
    "SELECT digest, adopted_at FROM audit_policies ORDER BY adopted_at DESC LIMIT 1",
  );
  if (current?.digest === policy.digest) return;
  // In this order a crash repeats the record; in the other it would lose it.
  await log.append(
    administrative("policy_change", { client, detail: { from: current?.digest ?? null, to: policy.digest } }),
  );
  const sql = `INSERT INTO audit_policies (digest, policy, adopted_at) VALUES (?, ?, ?)
            ON CONFLICT (digest) DO UPDATE SET adopted_at = excluded.adopted_at`;
  await changeOne(database, sql, [policy.digest, policy.text, Math.max(Date.now(), (current?.adopted_at ?? 0) + 1)]);
}

export function storedPolicies(database: Database): Promise<{ digest: string; policy: string }[]> {
  return database.query("SELECT digest, policy FROM audit_policies");
}

export async function policyOf(database: Database, digest: string): Promise<Json | undefined> {
  const [row] = await database.query<{ policy: string }>("SELECT policy FROM audit_policies WHERE digest = ?", [
    digest,
  ]);
  return row && parseJson(row.policy);
}
