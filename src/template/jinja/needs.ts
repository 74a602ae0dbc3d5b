import type { Json } from "../../core/json.js";
import { Budget } from "../budget.js";
import { functions } from "../builtins/functions.js";
import { Frame, type BindingTarget } from "../frame.js";
import type { Needs } from "../types.js";
import { isNumber } from "../values.js";
import type { Arguments, Block, Expression, JinjaStatement, Template } from "./syntax.js";

export function needsOfTemplate({ body }: Template): Needs {
  const finder = new NeedFinder();
  finder.block(body, new Frame());
  return { paths: finder.paths, calls: finder.calls };
}

/** A name that is bound only on some paths still counts as read from the scope. */
class NeedFinder {
  readonly paths: [string, ...string[]][] = [];
  readonly calls: Needs["calls"][number][] = [];
  readonly #macros = new Set<string>();
  readonly #budget = new Budget();

  block(block: Block, frame: Frame): Frame {
    for (const statement of block) this.#budget.nested(() => this.#statement(statement, frame));
    return frame;
  }

  #statement(statement: JinjaStatement, frame: Frame): void {
    switch (statement.kind) {
      case "print":
      case "do":
        this.#read([statement.value], frame);
        return;
      case "set":
        this.#read([statement.value], frame);
        declare(frame, statement.target);
        return;
      case "setKey":
        this.#read([statement.subject, statement.value], frame);
        return;
      case "if": {
        for (const [test] of statement.branches) this.#read([test], frame);
        const branches = statement.branches.map(([, body]) => this.block(body, new Frame(frame)));
        for (const name of this.block(statement.otherwise, new Frame(frame)).names.keys()) {
          if (branches.every(({ names }) => names.has(name))) declare(frame, name);
        }
        return;
      }
      case "for": {
        this.#read([statement.items], frame);
        const inner = declare(new Frame(frame), statement.target);
        this.#read([statement.filter], inner);
        this.block(statement.body, declare(inner, "loop"));
        this.block(statement.otherwise, new Frame(frame));
        return;
      }
      case "with":
        this.#withBindings(statement.bindings, statement.body, frame);
        return;
      case "macro":
        this.#macros.add(statement.name);
        this.#withBindings(statement.parameters, statement.body, frame);
        return;
      default:
        return;
    }
  }

  /** The values are read outside the body, and their names are bound inside it. */
  #withBindings(bindings: readonly (readonly [string, Expression?])[], body: Block, frame: Frame): void {
    const inner = new Frame(frame);
    for (const [name, value] of bindings) {
      this.#read([value], frame);
      declare(inner, name);
    }
    this.block(body, inner);
  }

  #read(expressions: readonly (Expression | undefined)[], frame: Frame): void {
    for (const expression of expressions) if (expression) this.#expression(expression, frame, []);
  }

  /** `keys` are the constant keys that will be read from the expression's value. */
  #expression(expression: Expression, frame: Frame, keys: readonly string[]): void {
    this.#budget.enter();
    if (expression.kind === "name") {
      if (!frame.holding(expression.name)) this.paths.push([expression.name, ...keys]);
    } else if (expression.kind === "member") {
      const key = constantKey(expression.key);
      this.#expression(expression.subject, frame, key === undefined ? [] : [key, ...keys]);
      this.#read([expression.key], frame);
    } else if (expression.kind === "method" && expression.name === "get") {
      const key = constantKey(expression.args.positional[0]);
      this.#expression(expression.subject, frame, key === undefined ? [] : [key]);
      this.#read(argumentsOf(expression.args), frame);
    } else if (expression.kind === "capture") {
      this.block(expression.body, new Frame(frame));
    } else {
      if (expression.kind === "call") this.#call(expression.name, expression.args);
      this.#read(operandsOf(expression), frame);
    }
    this.#budget.leave();
  }

  #call(name: string, { positional }: Arguments): void {
    if (this.#macros.has(name) || Object.hasOwn(functions, name)) return;
    const args = positional.map((argument) => (argument.kind === "literal" ? (argument.value as Json) : undefined));
    this.calls.push({ name, args });
  }
}

function declare(frame: Frame, target: BindingTarget): Frame {
  if (typeof target === "string") frame.names.set(target, undefined);
  else for (const inner of target) declare(frame, inner);
  return frame;
}

function constantKey(key: Expression | undefined): string | undefined {
  return key?.kind === "literal" && (typeof key.value === "string" || isNumber(key.value))
    ? String(key.value)
    : undefined;
}

function argumentsOf({ positional, keywords }: Arguments): Expression[] {
  return [...positional, ...keywords.map(([, value]) => value)];
}

function operandsOf(expression: Expression): readonly (Expression | undefined)[] {
  switch (expression.kind) {
    case "list":
      return expression.items;
    case "mapping":
      return expression.entries.flat();
    case "slice":
      return [expression.subject, ...expression.bounds];
    case "not":
      return [expression.subject];
    case "and":
    case "or":
    case "binary":
      return [expression.left, expression.right];
    case "comparison":
      return [expression.first, ...expression.rest.map(([, operand]) => operand)];
    case "choice":
      return [expression.then, expression.test, expression.otherwise];
    case "filter":
    case "method":
      return [expression.subject, ...argumentsOf(expression.args)];
    case "call":
      return argumentsOf(expression.args);
    default:
      return [];
  }
}
