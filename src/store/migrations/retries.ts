import type { Migration } from "./migration.js";

export const retriesAndLogs: Migration = ({ bytes }) => [
  "ALTER TABLE executions ADD COLUMN retry_of TEXT",
  // A second retry of one execution would repeat what the first has done.
  "CREATE UNIQUE INDEX executions_by_retry ON executions (retry_of) WHERE retry_of IS NOT NULL",
  "ALTER TABLE execution_steps ADD COLUMN items TEXT",
  `CREATE TABLE execution_logs (
    execution_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    step TEXT NOT NULL,
    failures BIGINT NOT NULL,
    body ${bytes} NOT NULL,
    PRIMARY KEY (execution_id, seq)
  )`,
];
