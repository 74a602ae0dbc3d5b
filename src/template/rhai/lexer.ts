import { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";
import { TokenCursor, NUMBER, type Token, checkSourceLength, closingQuote, matchAt, unescape } from "../tokens.js";

const SPACE_OR_LINE_COMMENT = /\s+|\/\/[^\n]*/y;
const PATTERNS = [
  ["name", /[a-z_]\w*/iy],
  ["number", NUMBER],
  ["symbol", /#\{|\.\.=?|\?[.?[]|=>|::|!in\b|&&|\|\||(?:\*\*|<<|>>|[-+*/%=!<>&|^])=?|[.,:;()[\]{}]/y],
] as const;

export function tokenize(source: string): TokenCursor {
  checkSourceLength(source);
  const lexer = new Lexer(source);
  lexer.code();
  return new TokenCursor(lexer.tokens, source.length);
}

class Lexer {
  readonly tokens: Token[] = [];
  readonly #budget = new Budget();
  #offset = 0;

  constructor(private readonly source: string) {}

  /** Reads to the end of the source or, inside a string's `${`, through the brace that closes it. */
  code(isInString: boolean = false): void {
    let openBraces = 0;
    while (this.#skipSpace()) {
      if (this.source[this.#offset] === "`") {
        this.#budget.nested(() => this.#interpolatedString());
        continue;
      }
      const { kind, text } = this.#token();
      if (kind === "symbol") openBraces += Number(text.endsWith("{")) - Number(text === "}");
      if (isInString && openBraces < 0) return;
    }
  }

  #skipSpace(): boolean {
    for (;;) {
      const space = matchAt(SPACE_OR_LINE_COMMENT, this.source, this.#offset);
      if (space !== undefined) this.#offset += space.length;
      else if (this.source.startsWith("/*", this.#offset)) this.#blockComment();
      else return this.#offset < this.source.length;
    }
  }

  /** Block comments nest. */
  #blockComment(): void {
    const marks = /\/\*|\*\//g;
    marks.lastIndex = this.#offset;
    let depth = 0;
    do {
      const mark = marks.exec(this.source)?.[0];
      if (mark === undefined)
        throw new TemplateFault("This comment is never closed.", "Add `*/`.").placed(this.#offset);
      depth += mark === "/*" ? 1 : -1;
    } while (depth > 0);
    this.#offset = marks.lastIndex;
  }

  #token(): Token {
    const at = this.#offset;
    for (const [kind, pattern] of PATTERNS) {
      const text = matchAt(pattern, this.source, at);
      if (text !== undefined) return this.#push(kind, text, at + text.length);
    }
    const character = this.source.charAt(at);
    if (character !== '"' && character !== "'")
      throw new TemplateFault(`Unexpected character \`${character}\`.`).placed(at);
    const end = closingQuote(this.source, at);
    return this.#push("string", unescape(this.source.slice(at + 1, end)), end + 1);
  }

  /** Gives a backtick, then strings and blocks in turn, then a backtick. */
  #interpolatedString(): void {
    const at = this.#offset;
    this.#push("symbol", "`", at + (matchAt(/`(?:\r?\n)?/y, this.source, at)?.length ?? 1));
    for (const marks = /``|`|\$\{/g; ;) {
      marks.lastIndex = this.#offset;
      const mark = marks.exec(this.source);
      if (!mark) throw new TemplateFault("This string is never closed.", "Add the closing backtick.").placed(at);
      this.#push("string", this.source.slice(this.#offset, mark.index), mark.index);
      this.#push(mark[0] === "``" ? "string" : "symbol", mark[0].slice(-1), marks.lastIndex);
      if (mark[0] === "`") return;
      if (mark[0] === "${") this.code(true);
    }
  }

  #push(kind: Token["kind"], text: string, end: number): Token {
    const token = { kind, text, at: this.#offset };
    this.tokens.push(token);
    this.#offset = end;
    return token;
  }
}
