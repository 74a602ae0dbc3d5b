import type { Json } from "../../../core/json.js";
import type { StatementResult } from "../sql/statements.js";

export interface DuckdbStatement {
  readonly sql: string;
  readonly params?: readonly Json[];
  /** The only texts that a BLOB parameter may take for base64. Without it, any. */
  readonly binaryCells?: readonly string[];
}

export interface DuckdbResult extends StatementResult {
  /** Its BLOB cells, in base64. */
  readonly binaryCells?: readonly string[];
}

/** Part of the error for text that is not among a statement's `binaryCells`. */
export const AMBIGUOUS_TEXT = "could be text or base64";

/** One line to the DuckDB process: open a database, run statements in it and close it. */
export interface DuckdbRequest {
  readonly database: string;
  readonly options: Readonly<Record<string, string>>;
  readonly statements: readonly DuckdbStatement[];
  /** The most bytes that the rows may take as JSON. */
  readonly limit: number;
}

/** The results of the statements that finished, and what stopped the next one. */
export interface DuckdbReply {
  readonly results: readonly DuckdbResult[];
  readonly error?: string;
  readonly tooLarge?: boolean;
}

/** Starts the line that holds a reply, since SQL can write to standard output too. */
export const REPLY_MARK = "\u001Ereply ";
