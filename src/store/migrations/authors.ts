import type { Migration } from "./migration.js";

/** Null for a playbook that release 0.1 registered. */
export const catalogAuthors: Migration = () => ["ALTER TABLE catalog ADD COLUMN author TEXT"];
