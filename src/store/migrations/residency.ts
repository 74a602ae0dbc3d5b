import type { Migration } from "./migration.js";

export const residencyTables: Migration = () => [
  `CREATE TABLE residency_exceptions (
    id TEXT PRIMARY KEY,
    expires_at TEXT NOT NULL,
    revoked_at TEXT,
    body TEXT NOT NULL
  )`,
  // The last good tenant file: what the next one is compared with, and what applies while the file is broken.
  `CREATE TABLE tenant_directory (
    only_row BIGINT PRIMARY KEY,
    digest TEXT NOT NULL,
    tenants TEXT NOT NULL
  )`,
];
