import { changesSubject } from "../builtins/methods.js";
import type { Expression } from "./syntax.js";

/** These print their subject, so null becomes empty text. */
export const PRINTING_FILTERS = new Set(
  `b64decode b64encode capitalize center e escape format indent join lower replace split string title trim truncate
  upper urlencode`.split(/\s+/),
);
/** These write the items of a list or mapping into their text. */
export const ITEM_PRINTERS = ["join", "format", "%", "urlencode"];
/** These drop the empty texts of a list or give a number, so a null that became empty text leaves no gap. */
export const GAP_FREE_FILTERS = ["select", "reject", "int", "float"];
/** These read one key of their subject. */
export const KEY_FILTERS = ["get", "attr"];
/** These pass on all of their subject, whatever its type. */
export const WHOLE_FILTERS = ["tojson", "to_json", "string", "safe"];
/** These give the value of one of their operands. */
export const CHOOSING: readonly string[] = ["choice", "and", "or"];

/** Whether its value is that of an operand. */
export function passesOn(expression: Expression): boolean {
  if (expression.kind !== "filter") return CHOOSING.includes(expression.kind);
  return expression.name === "safe" || expression.builtin.handlesUndefined === true;
}

/** `none` is written on purpose, as is `get('key', '')`. `{{ list.append(x) }}` is there for its effect. */
export function allowsNull(expression: Expression): boolean {
  if (expression.kind !== "method" && expression.kind !== "filter") return expression.kind === "literal";
  const fallback = expression.args.positional[1] ?? expression.args.keywords[0]?.[1];
  if (expression.name !== "get") return changesSubject(expression.name);
  return fallback?.kind === "literal" && (fallback.value ?? "") === "";
}

/** `{% set _ = list.append(x) %}` keeps `x`, although nothing reads `_`. */
export function isChange(expression: Expression): boolean {
  return expression.kind === "method" && changesSubject(expression.name);
}

export function isPath({ kind }: Expression): boolean {
  return kind === "name" || kind === "member";
}

export function rootOf(expression: Expression): Expression {
  return expression.kind === "member" ? rootOf(expression.subject) : expression;
}

/** A name and the keys below it, as far as they are written as constants. */
export function keysRead(expression: Expression): string[] {
  const keys: string[] = [];
  let part = expression;
  for (; part.kind === "member"; part = part.subject) {
    const key = part.key.kind === "literal" ? part.key.value : undefined;
    keys.unshift(typeof key === "string" || typeof key === "number" ? String(key) : "");
  }
  return part.kind === "name" ? [part.name, ...keys] : [];
}

/** `a.get('b')` and `a | get('b')` as the `a.b` that they read. */
export function asMember(expression: Expression): Expression {
  if (expression.kind !== "method" && expression.kind !== "filter") return expression;
  const { name, subject, args, at } = expression;
  const [key] = args.positional;
  return name === "get" && key ? { kind: "member", subject: asMember(subject), key, at } : expression;
}
