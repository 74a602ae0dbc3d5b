import type { Migration } from "./migration.js";

export const scheduleTables: Migration = () => [
  `CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    timing TEXT NOT NULL,
    handled_until BIGINT NOT NULL,
    pending_time BIGINT,
    pending_execution TEXT,
    last_time BIGINT,
    last_execution TEXT,
    skipped_time BIGINT,
    error TEXT
  )`,
];
