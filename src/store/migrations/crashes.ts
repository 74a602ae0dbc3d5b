import type { Migration } from "./migration.js";

export const crashCounts: Migration = () => [
  "ALTER TABLE execution_leases ADD COLUMN crashes BIGINT NOT NULL DEFAULT 0",
  "ALTER TABLE execution_leases ADD COLUMN marked BIGINT NOT NULL DEFAULT 0",
];
