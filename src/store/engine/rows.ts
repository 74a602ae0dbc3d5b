import { MAX_STORED_DEPTH, parseJson, stringifyJson } from "../../core/json.js";
import type { DataKey, DataKeys } from "../data-key.js";
import type { Database, SqlValue, Statement } from "../database.js";

export function keyOwnerOf(executionId: string): string {
  return `execution:${executionId}`;
}

/** Reads and writes one execution's rows, which are encrypted under a key of its own. */
export class ExecutionRows {
  private constructor(
    private readonly database: Database,
    private readonly key: DataKey,
    readonly id: string,
  ) {}

  /** Commit `save` together with the execution's first rows. */
  static async create(
    database: Database,
    keys: DataKeys,
    id: string,
  ): Promise<{ rows: ExecutionRows; save: Statement }> {
    const { key, save } = await keys.create(keyOwnerOf(id));
    return { rows: new ExecutionRows(database, key, id), save };
  }

  static async open(database: Database, keys: DataKeys, id: string): Promise<ExecutionRows> {
    return new ExecutionRows(database, await keys.open(keyOwnerOf(id)), id);
  }

  /** The execution's id is the first parameter of `sql`, here and in `statement`. */
  query<Row>(sql: string, ...params: SqlValue[]): Promise<Row[]> {
    return this.database.query(sql, [this.id, ...params]);
  }

  async commit(statements: readonly Statement[]): Promise<void> {
    await this.database.commit(statements);
  }

  statement(sql: string, ...params: SqlValue[]): Statement {
    return { sql, params: [this.id, ...params] };
  }

  sealBytes(bytes: Buffer, row: string): Buffer {
    return this.key.encrypt(bytes, `${row} of execution ${this.id}`);
  }

  openBytes(sealed: Buffer, row: string): Buffer {
    return this.key.decrypt(sealed, `${row} of execution ${this.id}`);
  }

  sealText(text: string, row: string): Buffer {
    return this.sealBytes(Buffer.from(text), row);
  }

  openText(sealed: Buffer, row: string): string {
    return this.openBytes(sealed, row).toString();
  }

  seal(value: unknown, row: string): Buffer {
    return this.sealText(stringifyJson(value), row);
  }

  /** Decryption is authenticated, so the result needs no validation. */
  open(sealed: Buffer, row: string): unknown {
    return parseJson(this.openText(sealed, row), MAX_STORED_DEPTH);
  }
}
