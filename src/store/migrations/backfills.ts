import type { Migration } from "./migration.js";

export const backfillTurns: Migration = () => [
  "ALTER TABLE schedules ADD COLUMN backfill_execution TEXT",
  "ALTER TABLE schedules ADD COLUMN backfill_claimed_at BIGINT",
];
