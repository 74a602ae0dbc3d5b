import { TemplateFault } from "../fault.js";
import { TokenCursor, NUMBER, type Token, checkSourceLength, closingQuote, matchAt, unescape } from "../tokens.js";

const OPENING = /\{[{%#][-+]?/g;
const RAW = /\s*raw\s*[-+]?%\}/y;
const END_RAW = /\{%[-+]?\s*endraw\s*[-+]?%\}/g;
const CLOSING = { "{{": /-?\}\}/y, "{%": /[-+]?%\}/y };
const SPACE = /\s*/y;
const NAME = /[\p{L}_][\p{L}\p{N}_]*/uy;
/** Entries often have hyphens in their names, and subtracting from one means nothing. */
const ENTRY_NAME = /[\p{L}\p{N}_]+(?:-[\p{L}\p{N}_]+)*/uy;
const DIGITS = /\d+/y;
const SYMBOL = /\*\*|\/\/|[=!<>]=|[-+*/%~<>=|.,:()[\]{}]/y;
const LITERAL_HINT = "To keep such text as it is, put it between `{% raw %}` and `{% endraw %}`.";

export function tokenizeTemplate(source: string): TokenCursor {
  const lexer = new Lexer(source);
  lexer.template();
  return new TokenCursor(lexer.tokens, source.length);
}

export function tokenizeExpression(source: string): TokenCursor {
  const lexer = new Lexer(source);
  while (lexer.skipSpace()) lexer.token();
  return new TokenCursor(lexer.tokens, source.length);
}

class Lexer {
  readonly tokens: Token[] = [];
  #offset = 0;

  constructor(private readonly source: string) {
    checkSourceLength(source);
  }

  template(): void {
    for (let tag = this.#textUntil(OPENING); tag !== undefined; tag = this.#textUntil(OPENING)) {
      const at = this.#offset - tag.length;
      if (tag.startsWith("{#")) this.#comment(at);
      else if (tag.startsWith("{{")) this.#tag("{{", at);
      else if (this.#acceptClosing(RAW)) this.#raw(at);
      else this.#tag("{%", at);
    }
  }

  /** False at the end of the source. */
  skipSpace(): boolean {
    this.#offset += matchAt(SPACE, this.source, this.#offset)?.length ?? 0;
    return this.#offset < this.source.length;
  }

  token(): Token {
    const previous = this.tokens.at(-1);
    const isAfterDot = previous?.kind === "symbol" && previous.text === ".";
    const isEntry = isAfterDot && this.tokens.at(-2)?.text === "keychain";
    const token =
      this.#match("name", isEntry ? ENTRY_NAME : NAME) ??
      // In `rows.0.1` the digits are two indexes, not a fraction.
      this.#match("number", isAfterDot ? DIGITS : NUMBER) ??
      this.#match("symbol", SYMBOL) ??
      this.#string();
    this.tokens.push(token);
    return token;
  }

  #match(kind: Token["kind"], pattern: RegExp): Token | undefined {
    const at = this.#offset;
    const text = matchAt(pattern, this.source, at);
    if (text === undefined) return undefined;
    this.#offset += text.length;
    return { kind, text, at };
  }

  #string(): Token {
    const at = this.#offset;
    const character = this.source.charAt(at);
    if (character !== '"' && character !== "'") {
      const hint = "&!".includes(character) ? "Write `and`, `or` and `not` as words." : LITERAL_HINT;
      throw new TemplateFault(`Unexpected character \`${character}\`.`, hint).placed(at);
    }
    this.#offset = closingQuote(this.source, at) + 1;
    return { kind: "string", text: unescape(this.source.slice(at + 1, this.#offset - 1)), at };
  }

  /** Takes text up to a tag, and returns that tag. A `-` in the tag trims the text. */
  #textUntil(pattern: RegExp): string | undefined {
    const at = (pattern.lastIndex = this.#offset);
    const match = pattern.exec(this.source);
    const untrimmed = this.source.slice(at, match?.index);
    const text = match?.[0][2] === "-" ? untrimmed.trimEnd() : untrimmed;
    if (text !== "") this.tokens.push({ kind: "text", text, at });
    this.#offset = match ? match.index + match[0].length : this.source.length;
    return match?.[0];
  }

  #acceptClosing(pattern: RegExp): boolean {
    const closing = matchAt(pattern, this.source, this.#offset);
    if (closing !== undefined) this.#closeAt(this.#offset + closing.length);
    return closing !== undefined;
  }

  #closeAt(offset: number): void {
    this.#offset = offset;
    if (this.source[offset - 3] === "-") this.skipSpace();
  }

  #comment(at: number): void {
    const end = this.source.indexOf("#}", this.#offset);
    if (end < 0) throw neverClosed("{#", at);
    this.#closeAt(end + 2);
  }

  #raw(at: number): void {
    if (this.#textUntil(END_RAW) === undefined) {
      throw new TemplateFault("This `raw` is never closed.", "Add `{% endraw %}`.").placed(at);
    }
    this.#closeAt(this.#offset);
  }

  #tag(opening: "{{" | "{%", at: number): void {
    this.tokens.push({ kind: "symbol", text: opening, at });
    let openBraces = 0;
    while (this.skipSpace()) {
      const offset = this.#offset;
      if (openBraces <= 0 && this.#acceptClosing(CLOSING[opening])) {
        this.tokens.push({ kind: "symbol", text: opening === "{{" ? "}}" : "%}", at: offset });
        return;
      }
      const { kind, text } = this.token();
      if (kind === "symbol") openBraces += Number(text === "{") - Number(text === "}");
    }
    throw neverClosed(opening, at);
  }
}

function neverClosed(opening: string, at: number): TemplateFault {
  return new TemplateFault(`This \`${opening}\` is never closed.`, `Close it. ${LITERAL_HINT}`).placed(at);
}
