import { own } from "../../core/json.js";
import { filterNamed, testNamed } from "../builtins/index.js";
import { TemplateFault } from "../fault.js";
import { type TokenCursor, numberIn } from "../tokens.js";
import type { Value } from "../values.js";
import { type JinjaOperator, comparisons, minus, operators, plus } from "./operators.js";
import type { Arguments, Expression } from "./syntax.js";

const CONSTANTS: Readonly<Record<string, Value>> = {
  true: true,
  True: true,
  false: false,
  False: false,
  none: null,
  None: null,
  null: null,
};
const KEYWORDS = new Set(["and", "or", "not", "if", "else", "in", "is"]);
const NO_ARGUMENTS: Arguments = { positional: [], keywords: [] };

/** Expressions with commas between them are a list. */
export function parseTuple(
  cursor: TokenCursor,
  item: (cursor: TokenCursor) => Expression = parseExpression,
): Expression {
  const first = item(cursor);
  if (!cursor.sees(",")) return first;
  const items = [first];
  while (cursor.accept(",") && ![")", "}}", "%}"].some((close) => cursor.sees(close))) items.push(item(cursor));
  return { kind: "list", items, at: first.at };
}

export function parseExpression(cursor: TokenCursor): Expression {
  cursor.budget.enter();
  let expression = parseOr(cursor);
  while (cursor.accept("if")) {
    const test = parseOr(cursor);
    const otherwise = cursor.accept("else") ? parseExpression(cursor) : undefined;
    expression = { kind: "choice", test, then: expression, otherwise, at: expression.at };
  }
  cursor.budget.leave();
  return expression;
}

/** An expression that leaves a following `if` alone. */
export function parseOr(cursor: TokenCursor): Expression {
  let left = parseAnd(cursor);
  while (cursor.accept("or")) left = { kind: "or", left, right: parseAnd(cursor), at: left.at };
  return left;
}

function parseAnd(cursor: TokenCursor): Expression {
  let left = parseNot(cursor);
  while (cursor.accept("and")) left = { kind: "and", left, right: parseNot(cursor), at: left.at };
  return left;
}

function parseNot(cursor: TokenCursor): Expression {
  const { at } = cursor.peek();
  if (cursor.accept("not")) return { kind: "not", subject: cursor.budget.nested(() => parseNot(cursor)), at };
  const first = parseBinary(cursor, 0);
  const rest: [JinjaOperator, Expression][] = [];
  for (let operator = acceptComparison(cursor); operator; operator = acceptComparison(cursor)) {
    rest.push([operator, parseBinary(cursor, 0)]);
  }
  return rest.length === 0 ? first : { kind: "comparison", first, rest, at };
}

function acceptComparison(cursor: TokenCursor): JinjaOperator | undefined {
  if (cursor.sees("in", 1) && cursor.accept("not")) {
    cursor.next();
    return comparisons["not in"];
  }
  const { text } = cursor.peek();
  const operator = own<JinjaOperator>(comparisons, text);
  return operator && cursor.accept(text) ? operator : undefined;
}

function parseBinary(cursor: TokenCursor, floor: number): Expression {
  let left = parseFilters(cursor, parseSigned(cursor));
  for (;;) {
    const { text, at } = cursor.peek();
    const [precedence = 0, operator] = own(operators, text) ?? [];
    if (!operator || precedence <= floor || !cursor.accept(text)) return left;
    left = { kind: "binary", operator, left, right: parseBinary(cursor, precedence), at };
  }
}

function parseSigned(cursor: TokenCursor): Expression {
  const { at } = cursor.peek();
  const operator = cursor.accept("-") ? minus : cursor.accept("+") ? plus : undefined;
  if (!operator) return parsePostfix(cursor, parsePrimary(cursor));
  const right = cursor.budget.nested(() => parseSigned(cursor));
  return { kind: "binary", operator, left: { kind: "literal", value: 0, at }, right, at };
}

export function parseFilters(cursor: TokenCursor, subject: Expression): Expression {
  for (let expression = subject; ;) {
    if (cursor.accept("|")) expression = parsePostfix(cursor, parseFilter(cursor)(expression));
    else if (cursor.accept("is")) expression = parseTest(cursor, expression);
    else return expression;
  }
}

/** The subject is given later, since a `filter` block has it after the filter. */
export function parseFilter(cursor: TokenCursor): (subject: Expression) => Expression {
  const { at } = cursor.peek();
  const name = cursor.name();
  const builtin = filterNamed(name, at);
  const args = cursor.accept("(") ? parseArguments(cursor) : NO_ARGUMENTS;
  return (subject) => ({ kind: "filter", name, builtin, subject, args, at });
}

function parseTest(cursor: TokenCursor, subject: Expression): Expression {
  const negated = cursor.accept("not");
  const { at } = cursor.peek();
  const name = cursor.name();
  const builtin = testNamed(name, at);
  const test: Expression = { kind: "filter", name, builtin, subject, args: parseTestArguments(cursor), at };
  return negated ? { kind: "not", subject: test, at } : test;
}

/** One argument may go without brackets, as in `n is divisibleby 3`. */
function parseTestArguments(cursor: TokenCursor): Arguments {
  if (cursor.accept("(")) return parseArguments(cursor);
  const { kind, text } = cursor.peek();
  const startsValue =
    kind === "name" ? !KEYWORDS.has(text) : kind === "number" || kind === "string" || cursor.sees("[");
  return startsValue ? { positional: [parsePostfix(cursor, parsePrimary(cursor))], keywords: [] } : NO_ARGUMENTS;
}

function parseArguments(cursor: TokenCursor): Arguments {
  const positional: Expression[] = [];
  const keywords: [string, Expression][] = [];
  cursor.listUntil(")", () => {
    if (cursor.sees("=", 1)) keywords.push(parseBinding(cursor));
    else if (keywords.length === 0) positional.push(parseExpression(cursor));
    else throw cursor.unexpected("another `name=value`");
  });
  return { positional, keywords };
}

export function parseBinding(cursor: TokenCursor): [string, Expression] {
  const name = cursor.name();
  cursor.expect("=");
  return [name, parseExpression(cursor)];
}

function parsePostfix(cursor: TokenCursor, subject: Expression): Expression {
  for (let expression = subject; ;) {
    if (cursor.accept(".")) expression = parseAttribute(cursor, expression);
    else if (cursor.accept("[")) expression = parseSubscript(cursor, expression);
    else return expression;
  }
}

function parseAttribute(cursor: TokenCursor, subject: Expression): Expression {
  const { kind, at } = cursor.peek();
  if (kind === "number") return { kind: "member", subject, key: parsePrimary(cursor), at: subject.at };
  const name = cursor.name();
  if (cursor.accept("(")) return { kind: "method", name, subject, args: parseArguments(cursor), at };
  return { kind: "member", subject, key: { kind: "literal", value: name, at }, at: subject.at };
}

function parseSubscript(cursor: TokenCursor, subject: Expression): Expression {
  const { at } = subject;
  const omitted: Expression = { kind: "literal", value: null, at };
  const key = cursor.sees(":") ? omitted : parseExpression(cursor);
  const bounds = [key];
  while (bounds.length < 3 && cursor.accept(":")) {
    bounds.push(cursor.sees(":") || cursor.sees("]") ? omitted : parseExpression(cursor));
  }
  cursor.expect("]");
  return bounds.length === 1 ? { kind: "member", subject, key, at } : { kind: "slice", subject, bounds, at };
}

function parsePrimary(cursor: TokenCursor): Expression {
  const { kind, text, at } = cursor.peek();
  if (kind === "number") return { kind: "literal", value: numberIn(cursor.next()), at };
  if (kind === "string") return { kind: "literal", value: parseStrings(cursor), at };
  if (kind === "name" && !KEYWORDS.has(text)) return parseName(cursor);
  if (cursor.accept("[")) return { kind: "list", items: cursor.listUntil("]", () => parseExpression(cursor)), at };
  if (cursor.accept("{")) return { kind: "mapping", entries: cursor.listUntil("}", () => parseEntry(cursor)), at };
  if (!cursor.accept("(")) throw cursor.unexpected("an expression");
  const inner: Expression = cursor.sees(")") ? { kind: "list", items: [], at } : parseTuple(cursor);
  cursor.expect(")");
  return inner;
}

function parseStrings(cursor: TokenCursor): string {
  let text = "";
  while (cursor.peek().kind === "string") text += cursor.next().text;
  return text;
}

function parseName(cursor: TokenCursor): Expression {
  const { text: name, at } = cursor.next();
  if (Object.hasOwn(CONSTANTS, name)) return { kind: "literal", value: CONSTANTS[name], at };
  return cursor.accept("(") ? { kind: "call", name, args: parseArguments(cursor), at } : { kind: "name", name, at };
}

function parseEntry(cursor: TokenCursor): [Expression, Expression] {
  if (cursor.sees("{")) {
    throw new TemplateFault("Tags cannot be nested.", "Inside a tag, write the name without braces.").placed(
      cursor.peek().at,
    );
  }
  const key = parseExpression(cursor);
  cursor.expect(":");
  return [key, parseExpression(cursor)];
}
