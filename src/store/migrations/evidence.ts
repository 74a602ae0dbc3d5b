import type { Migration } from "./migration.js";

export const evidenceTables: Migration = () => [
  "ALTER TABLE audit_checkpoints ADD COLUMN findings_from BIGINT",
  "ALTER TABLE audit_checkpoints ADD COLUMN findings_hash TEXT",
  "ALTER TABLE audit_checkpoints ADD COLUMN findings_signature TEXT",
  "CREATE INDEX audit_bare_checkpoints ON audit_checkpoints (writer, seq) WHERE findings_hash IS NULL",
  // Each writer's last record of release 0.1, which left some findings out of the index.
  "CREATE TABLE audit_upgrade (writer TEXT PRIMARY KEY, seq BIGINT NOT NULL)",
  "INSERT INTO audit_upgrade (writer, seq) SELECT writer, max(seq) FROM audit_records GROUP BY writer",
  `CREATE TABLE audit_clock_jumps (
    writer TEXT NOT NULL,
    seq BIGINT NOT NULL,
    time TEXT NOT NULL,
    clock TEXT NOT NULL,
    PRIMARY KEY (writer, seq)
  )`,
  `CREATE TABLE audit_exported (
    writer TEXT NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    PRIMARY KEY (writer, first_seq, last_seq)
  )`,
  // What witnesses have signed for this log.
  `CREATE TABLE audit_countersignatures (
    writer TEXT NOT NULL,
    region TEXT NOT NULL,
    seq BIGINT NOT NULL,
    hash TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (writer, region, seq)
  )`,
  // What this store keeps as a witness of other logs.
  `CREATE TABLE audit_witnessed_writers (
    writer TEXT PRIMARY KEY,
    log TEXT NOT NULL,
    public_key TEXT NOT NULL,
    peer TEXT NOT NULL
  )`,
  `CREATE TABLE audit_witnessed (
    writer TEXT NOT NULL,
    number BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    time TEXT NOT NULL,
    state TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (writer, number)
  )`,
  "CREATE INDEX audit_witnessed_times ON audit_witnessed (writer, time, number)",
  "CREATE TABLE audit_losses (signature TEXT PRIMARY KEY, writer TEXT NOT NULL, body TEXT NOT NULL)",
];
