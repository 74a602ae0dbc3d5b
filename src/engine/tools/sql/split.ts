export type Dialect = "postgres" | "snowflake";

/** One token at a time. Quotes and block comments are matched by their openings, and skipped by `endOf`. */
const TOKENS: Readonly<Record<Dialect, RegExp>> = {
  postgres:
    /\s+|--[^\n\r]*|\/\*|[eE]'|\$(?:[A-Za-z_\u0080-\uffff][\w\u0080-\uffff]*)?\$|[\w\u0080-\uffff][\w$\u0080-\uffff]*|[^]/y,
  snowflake: /\s+|(?:--|(?<!:)\/\/)[^\n\r]*|\/\*|\$\$|[\w\u0080-\uffff][\w$\u0080-\uffff]*|[^]/y,
};

/** In Snowflake Scripting, the words after which a statement starts. */
const BEFORE_STATEMENT = [";", "begin", "then", "else", "do", "loop", "repeat"];
/** After BEGIN, these show that it starts a transaction. */
const AFTER_TRANSACTION_BEGIN = [";", "", "transaction", "work", "name"];
const AFTER_INNER_END = ["if", "case", "for", "while", "loop", "repeat"];
/** The kinds of object whose body may be a block that is not in quotes. */
const HOLDS_BLOCK = ["task", "procedure", "function", "alert"];

interface Token {
  /** For a quote or a block comment, only its opening. */
  readonly text: string;
  readonly start: number;
  readonly end: number;
}

/** Everything but space and comments. Whatever is left open runs to the end, for the database to complain about. */
export function* tokensOf(sql: string, dialect: Dialect): Generator<Token> {
  const pattern = TOKENS[dialect];
  for (let start = 0; start < sql.length;) {
    pattern.lastIndex = start;
    const text = pattern.exec(sql)?.[0] ?? "";
    const end = endOf(sql, text, start + text.length, dialect);
    if (end === undefined || !/^(\s|--|\/[*/])/.test(text)) yield { text, start, end: end ?? sql.length };
    start = end ?? sql.length;
  }
}

/** Splits at the semicolons between statements. Comments between them are dropped, so each starts with its first word. */
export function splitStatements(sql: string, dialect: Dialect = "postgres"): string[] {
  const statements: string[] = [];
  const nesting = dialect === "snowflake" ? new ScriptingBlocks() : new AtomicBlocks();
  let start: number | undefined;
  let [end, parentheses] = [0, 0];
  const tokens = tokensOf(sql, dialect);
  for (let current = tokens.next(); !current.done;) {
    const token = current.value;
    current = tokens.next();
    parentheses = Math.max(0, parentheses + (token.text === "(" ? 1 : token.text === ")" ? -1 : 0));
    if (parentheses === 0) nesting.see(token.text.toLowerCase(), current.done ? "" : current.value.text.toLowerCase());
    if (token.text === ";" && parentheses === 0 && nesting.depth === 0) {
      if (start !== undefined) statements.push(sql.slice(start, end));
      start = undefined;
    } else {
      start ??= token.start;
      end = token.end;
    }
  }
  return start === undefined ? statements : [...statements, sql.slice(start, end)];
}

/** A PostgreSQL function's body holds semicolons between BEGIN ATOMIC and END. */
class AtomicBlocks {
  depth = 0;

  see(word: string, next: string): void {
    if (word === "begin" && next === "atomic") this.depth++;
    else if (word === "case" && this.depth > 0) this.depth++;
    else if (word === "end" && this.depth > 0) this.depth--;
  }
}

/** A Snowflake Scripting block holds semicolons. It is a statement itself, or the body of a task or the like. */
class ScriptingBlocks {
  depth = 0;
  #previous = ";";
  #mayHoldBlock = false;
  /** The block was opened by DECLARE, and its BEGIN is still to come. */
  #isDeclaring = false;

  see(word: string, next: string): void {
    const previous = this.#previous;
    this.#previous = word;
    if (this.depth === 0) this.#mayHoldBlock = word !== ";" && (this.#mayHoldBlock || HOLDS_BLOCK.includes(word));
    const isBody = this.#mayHoldBlock && (previous === "as" || previous === "then");
    if (!isBody && previous !== ";" && !(this.depth > 0 && BEFORE_STATEMENT.includes(previous))) return;

    if (word === "declare" || (word === "begin" && !AFTER_TRANSACTION_BEGIN.includes(next))) {
      if (!this.#isDeclaring) this.depth++;
      this.#isDeclaring = word === "declare";
    } else if (word === "end" && previous === ";" && this.depth > 0 && !AFTER_INNER_END.includes(next)) {
      this.depth--;
    }
  }
}

/** Where the thing that `token` opens ends, or undefined if it never does. */
function endOf(sql: string, token: string, from: number, dialect: Dialect): number | undefined {
  const isSnowflake = dialect === "snowflake";
  if (token === "/*") return endOfComment(sql, from, isSnowflake ? /\*\//g : /\/\*|\*\//g);
  if (token === "e'" || token === "E'" || (isSnowflake && token === "'")) return endOfEscapedString(sql, from);
  // A doubled quote reads as one string ending and the next beginning, which comes to the same.
  if (token !== "'" && token !== '"' && !(token.length > 1 && token.startsWith("$"))) return from;
  const closing = sql.indexOf(token, from);
  return closing === -1 ? undefined : closing + token.length;
}

/** Comments nest where `marks` finds openings too. */
function endOfComment(sql: string, from: number, marks: RegExp): number | undefined {
  marks.lastIndex = from;
  for (let depth = 1; depth > 0;) {
    const mark = marks.exec(sql);
    if (!mark) return undefined;
    depth += mark[0] === "/*" ? 1 : -1;
  }
  return marks.lastIndex;
}

function endOfEscapedString(sql: string, from: number): number | undefined {
  for (let at = from; at < sql.length; at++) {
    if (sql[at] === "\\" || sql.startsWith("''", at)) at++;
    else if (sql[at] === "'") return at + 1;
  }
  return undefined;
}
