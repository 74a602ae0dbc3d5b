import type { Migration } from "./migration.js";

const COPIED = "id, path, version, content, registered_by, author, created_at";

/** An empty team is none. SQLite cannot change a table's unique key, so the catalog is copied. */
export const teams: Migration = ({ bytes }) => [
  `CREATE TABLE team_catalog (
    id TEXT PRIMARY KEY,
    team TEXT NOT NULL,
    path TEXT NOT NULL,
    version BIGINT NOT NULL,
    content ${bytes} NOT NULL,
    registered_by TEXT NOT NULL,
    author TEXT,
    created_at TEXT NOT NULL,
    UNIQUE (team, path, version)
  )`,
  `INSERT INTO team_catalog (team, ${COPIED}) SELECT '', ${COPIED} FROM catalog`,
  "DROP TABLE catalog",
  "ALTER TABLE team_catalog RENAME TO catalog",
  "ALTER TABLE executions ADD COLUMN team TEXT",
];
