import { Budget, MAX_SOURCE_LENGTH } from "./budget.js";
import type { AnyNumber } from "./decimals.js";
import { TemplateFault, tooLarge } from "./fault.js";
import { checked, parseNumber } from "./numbers.js";

export interface Token {
  /** `text` is what stands between the tags of a template. */
  readonly kind: "name" | "symbol" | "number" | "string" | "text" | "end";
  /** For a string, its value without quotes or escapes. */
  readonly text: string;
  readonly at: number;
}

export function checkSourceLength(source: string): void {
  if (source.length > MAX_SOURCE_LENGTH) throw tooLarge(`The source is longer than ${MAX_SOURCE_LENGTH} characters.`);
}

/** What a sticky pattern matches at an offset. */
export function matchAt(pattern: RegExp, source: string, offset: number): string | undefined {
  pattern.lastIndex = offset;
  return pattern.exec(source)?.[0];
}

export const NUMBER = /0x[\da-f_]+|0o[0-7_]+|0b[01_]+|\d[\d_]*(?:\.\d[\d_]*)?(?:e[+-]?\d+)?/iy;

export function numberIn({ text, at }: Token): AnyNumber {
  const digits = text.replaceAll("_", "");
  const number = /^0[xob].{1,500}$/i.test(digits) ? checked(BigInt(digits)) : parseNumber(digits, new Budget());
  if (number === undefined) throw new TemplateFault("This number is malformed or too large.").placed(at);
  return number;
}

/** The offset of the quote that closes the string opened at `start`. */
export function closingQuote(source: string, start: number): number {
  for (let offset = start + 1; offset < source.length; offset++) {
    if (source[offset] === source[start]) return offset;
    if (source[offset] === "\\") offset++;
  }
  throw new TemplateFault("This string is never closed.", "Add the closing quote.").placed(start);
}

const ESCAPES: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t", b: "\b", f: "\f", "0": "\0", "\n": "" };

/** An unknown escape keeps its backslash, as in Python. */
export function unescape(text: string): string {
  const escape = /\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}|[nrtbf0\n\\'"])/g;
  return text.replace(escape, (match) =>
    match.length > 2
      ? String.fromCodePoint(parseInt(match.slice(2), 16))
      : (ESCAPES[match.charAt(1)] ?? match.charAt(1)),
  );
}

/** A parser's position in its tokens. */
export class TokenCursor {
  /** Bounds the depth of the parser's own recursion. */
  readonly budget = new Budget();
  readonly #tokens: readonly Token[];
  readonly #end: Token;
  #index = 0;

  constructor(tokens: readonly Token[], length: number) {
    this.#tokens = tokens;
    this.#end = { kind: "end", text: "", at: length };
  }

  peek(ahead: number = 0): Token {
    return this.#tokens[this.#index + ahead] ?? this.#end;
  }

  next(): Token {
    return this.#tokens[this.#index++] ?? this.#end;
  }

  /** Whether this word or symbol comes next. */
  sees(text: string, ahead: number = 0): boolean {
    const token = this.peek(ahead);
    return token.text === text && (token.kind === "name" || token.kind === "symbol");
  }

  accept(text: string): boolean {
    const seen = this.sees(text);
    if (seen) this.#index++;
    return seen;
  }

  expect(text: string): void {
    if (!this.accept(text)) throw this.unexpected(`\`${text}\``);
  }

  expectEnd(): void {
    if (this.peek().kind !== "end") throw this.unexpected("the end");
  }

  name(): string {
    if (this.peek().kind !== "name") throw this.unexpected("a name");
    return this.next().text;
  }

  /** Items with commas between them, and perhaps one after, up to the closing symbol. */
  listUntil<T>(close: string, item: () => T): T[] {
    const items: T[] = [];
    while (!this.accept(close)) {
      items.push(item());
      if (!this.sees(close) && !this.accept(",")) throw this.unexpected(`\`,\` or \`${close}\``);
    }
    return items;
  }

  unexpected(wanted: string): TemplateFault {
    const { kind, text, at } = this.peek();
    const descriptions = { name: `\`${text}\``, symbol: `\`${text}\``, number: "a number", string: "a string" };
    const found = kind === "end" ? "the end" : kind === "text" ? "text" : descriptions[kind];
    return new TemplateFault(`Expected ${wanted}, but found ${found}.`).placed(at);
  }
}
