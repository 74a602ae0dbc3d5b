import { own } from "../../core/json.js";
import { didYouMean } from "../../core/suggest.js";
import { TemplateFault } from "../fault.js";
import type { BindingTarget } from "../frame.js";
import type { TokenCursor } from "../tokens.js";
import { tokenizeExpression, tokenizeTemplate } from "./lexer.js";
import { parseBinding, parseExpression, parseFilter, parseFilters, parseOr, parseTuple } from "./parse-expression.js";
import type { Block, Expression, JinjaStatement, Template } from "./syntax.js";

interface Tag {
  readonly cursor: TokenCursor;
  readonly name: string;
  readonly at: number;
  readonly inLoop: boolean;
}

const tags: Readonly<Record<string, (tag: Tag) => JinjaStatement>> = {
  if: parseIf,
  for: parseFor,
  set: parseSet,
  with: parseWith,
  filter: parseFilterBlock,
  macro: parseMacro,
  do: ({ cursor, at }) => ({ kind: "do", value: parseTuple(cursor), at }),
  break: (tag) => parseJump(tag, "break"),
  continue: (tag) => parseJump(tag, "continue"),
};

export function parseTemplate(source: string): Template {
  const body = parseBlock(tokenizeTemplate(source), [], false);
  const [only, ...others] = body.filter((statement) => statement.kind !== "text" || statement.text.trim() !== "");
  return { body, whole: only?.kind === "print" && others.length === 0 ? only.value : undefined };
}

export function parseBareExpression(source: string): Template {
  const cursor = tokenizeExpression(source);
  const value = parseTuple(cursor);
  cursor.expectEnd();
  return { body: [{ kind: "print", value, at: 0 }], whole: value };
}

/** Stops at the end of the source, or just before the name of one of the closing tags. */
function parseBlock(cursor: TokenCursor, closers: readonly string[], inLoop: boolean): Block {
  const block: JinjaStatement[] = [];
  while (cursor.peek().kind !== "end") {
    const { kind, text, at } = cursor.next();
    if (kind === "text") {
      block.push({ kind, text, at });
    } else if (text === "{{") {
      block.push({ kind: "print", value: parseTuple(cursor), at });
      cursor.expect("}}");
    } else if (closers.some((closer) => cursor.sees(closer))) {
      break;
    } else {
      block.push(parseTag({ cursor, name: cursor.name(), at, inLoop }, closers));
    }
  }
  return block;
}

function parseTag(tag: Tag, closers: readonly string[]): JinjaStatement {
  const parse = own(tags, tag.name);
  if (!parse) {
    const known = [...closers, ...Object.keys(tags), "raw"];
    const hint = didYouMean(tag.name, known) ?? `The tags that may stand here are: ${known.join(", ")}.`;
    throw new TemplateFault(`Unexpected tag \`${tag.name}\`.`, hint).placed(tag.at);
  }
  const statement = tag.cursor.budget.nested(() => parse(tag));
  tag.cursor.expect("%}");
  return statement;
}

/** Reads from the end of one tag through the name of the tag that follows its body. */
function parseBody(tag: Tag, dividers: readonly string[] = [], inLoop: boolean = tag.inLoop): [Block, string] {
  const { cursor, name, at } = tag;
  cursor.expect("%}");
  const body = parseBlock(cursor, [...dividers, `end${name}`], inLoop);
  if (cursor.peek().kind === "end") {
    throw new TemplateFault(`This \`${name}\` is never closed.`, `Add \`{% end${name} %}\`.`).placed(at);
  }
  return [body, cursor.name()];
}

function parseIf(tag: Tag): JinjaStatement {
  const branches: [Expression, Block][] = [];
  for (;;) {
    const test = parseTuple(tag.cursor);
    const [body, closer] = parseBody(tag, ["elif", "else"]);
    branches.push([test, body]);
    if (closer === "elif") continue;
    return { kind: "if", branches, otherwise: closer === "else" ? parseBody(tag)[0] : [], at: tag.at };
  }
}

function parseFor(tag: Tag): JinjaStatement {
  const { cursor, at } = tag;
  const target = parseTarget(cursor);
  cursor.expect("in");
  const items = parseTuple(cursor, parseOr);
  const filter = cursor.accept("if") ? parseExpression(cursor) : undefined;
  const [body, closer] = parseBody(tag, ["else"], true);
  return { kind: "for", target, items, filter, body, otherwise: closer === "else" ? parseBody(tag)[0] : [], at };
}

function parseTarget(cursor: TokenCursor): BindingTarget {
  const parseOne = (): BindingTarget => {
    if (!cursor.accept("(")) return cursor.name();
    const inner = cursor.budget.nested(() => parseTarget(cursor));
    cursor.expect(")");
    return inner;
  };
  const first = parseOne();
  const targets = [first];
  while (cursor.accept(",")) targets.push(parseOne());
  return targets.length === 1 ? first : targets;
}

function parseSet(tag: Tag): JinjaStatement {
  const { cursor, at } = tag;
  const target = parseTarget(cursor);
  const parseValue = (): Expression => (cursor.accept("=") ? parseTuple(cursor) : parseCapture(tag));
  if (typeof target !== "string" || !cursor.accept(".")) return { kind: "set", target, value: parseValue(), at };
  return { kind: "setKey", subject: { kind: "name", name: target, at }, key: cursor.name(), value: parseValue(), at };
}

/** A body as text, passed through the filters that its opening tag names. */
function parseCapture(tag: Tag, first: (subject: Expression) => Expression = (subject) => subject): Expression {
  const capture = { kind: "capture" as const, body: [] as Block, at: tag.at };
  const filtered = parseFilters(tag.cursor, first(capture));
  [capture.body] = parseBody(tag, [], false);
  return filtered;
}

function parseFilterBlock(tag: Tag): JinjaStatement {
  return { kind: "print", value: parseCapture(tag, parseFilter(tag.cursor)), at: tag.at };
}

function parseWith(tag: Tag): JinjaStatement {
  const { cursor, at } = tag;
  const bindings = cursor.sees("%}") ? [] : [parseBinding(cursor)];
  while (cursor.accept(",")) bindings.push(parseBinding(cursor));
  return { kind: "with", bindings, body: parseBody(tag)[0], at };
}

function parseMacro(tag: Tag): JinjaStatement {
  const { cursor, at } = tag;
  const name = cursor.name();
  cursor.expect("(");
  const parameters = cursor.listUntil(")", (): [string, Expression?] =>
    cursor.sees("=", 1) ? parseBinding(cursor) : [cursor.name()],
  );
  return { kind: "macro", name, parameters, body: parseBody(tag, [], false)[0], at };
}

function parseJump({ at, inLoop }: Tag, kind: "break" | "continue"): JinjaStatement {
  if (!inLoop) throw new TemplateFault(`\`${kind}\` must be inside a \`for\`.`).placed(at);
  return { kind, at };
}
