export type SqlValue = string | number | Buffer | null;

/** SQL that SQLite and PostgreSQL both accept, with `?` for parameters. */
export interface Statement {
  readonly sql: string;
  readonly params?: readonly SqlValue[];
  /** If it changes no row, the whole commit is undone and fails with `conflict`. Leases use it for fencing. */
  readonly mustChange?: boolean;
  /** It may be committed by itself before the rest, and then stays if the rest fails. For large rows. */
  readonly ahead?: boolean;
}

/**
 * What SQLite and PostgreSQL both implement. The code for each table is written against it.
 * Ids are text; an integer column comes back as a number. Failures are `store_unavailable`, or
 * `conflict` for a broken unique key.
 */
export interface Database {
  readonly dialect: "sqlite" | "postgres";
  query<Row>(sql: string, params?: readonly SqlValue[]): Promise<Row[]>;
  /**
   * Applies the statements atomically and resolves once they are durable, with the rows that each changed.
   * Commits made at about the same time share one write to disk.
   */
  commit(statements: readonly Statement[]): Promise<number[]>;
  /**
   * Reserves a name for this connection's lifetime; false when another holds it. It only spares
   * writers from waiting for each other, so SQLite, with its one write lock, always says yes.
   */
  reserve(name: string): Promise<boolean>;
  /** The store's tables, each after those that it refers to. */
  tables(): Promise<string[]>;
  close(): Promise<void>;
}
