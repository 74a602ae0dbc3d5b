import type { Migration } from "./migration.js";

export const fileTables: Migration = ({ bytes }) => [
  // A row for each region in which the execution had a work directory.
  `CREATE TABLE execution_file_lists (
    execution_id TEXT NOT NULL,
    region TEXT NOT NULL,
    body ${bytes} NOT NULL,
    PRIMARY KEY (execution_id, region)
  )`,
  `CREATE TABLE execution_file_chunks (
    execution_id TEXT NOT NULL,
    file_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    body ${bytes} NOT NULL,
    PRIMARY KEY (execution_id, file_id, seq)
  )`,
];

export const pruningTables: Migration = () => [
  // Executions that are gone from `executions`, and whose other rows are still being deleted.
  "CREATE TABLE pruned_executions (id TEXT PRIMARY KEY)",
  "ALTER TABLE temporal_payloads ADD COLUMN execution_id TEXT",
  `ALTER TABLE temporal_payloads ADD COLUMN created_at TEXT NOT NULL DEFAULT '${new Date().toISOString()}'`,
  "CREATE INDEX temporal_payloads_by_execution ON temporal_payloads (execution_id)",
];
