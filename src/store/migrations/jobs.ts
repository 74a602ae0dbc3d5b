import type { Migration } from "./migration.js";

export const jobTables: Migration = () => [
  `CREATE TABLE job_leases (
    name TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    expires_at BIGINT NOT NULL
  )`,
];
