import type { Migration } from "./migration.js";

export const secretLeaseTables: Migration = ({ bytes }) => [
  `CREATE TABLE secret_leases (
    id TEXT PRIMARY KEY,
    lookup TEXT NOT NULL,
    region TEXT NOT NULL,
    holder TEXT NOT NULL,
    state TEXT NOT NULL,
    execution_id TEXT,
    facts TEXT NOT NULL,
    payload ${bytes} NOT NULL,
    duration BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    checked_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    used_at BIGINT NOT NULL
  )`,
  "CREATE UNIQUE INDEX secret_leases_by_owner ON secret_leases (lookup, region, holder) WHERE state = 'active'",
  "CREATE INDEX secret_leases_by_due_at ON secret_leases (due_at)",
  "CREATE INDEX secret_leases_by_checked_at ON secret_leases (checked_at)",
  "CREATE INDEX secret_leases_by_execution ON secret_leases (execution_id)",
  `CREATE TABLE brokered_leases (
    region TEXT NOT NULL,
    broker TEXT NOT NULL,
    client TEXT NOT NULL,
    execution_id TEXT NOT NULL,
    entry TEXT NOT NULL,
    requested TEXT NOT NULL,
    identity TEXT NOT NULL,
    retry_at BIGINT,
    forget_at BIGINT NOT NULL,
    PRIMARY KEY (region, broker, client, execution_id, entry, requested)
  )`,
  "ALTER TABLE invalidations ADD COLUMN narrowed TEXT",
];
