import { type Json, own } from "../../core/json.js";
import { didYouMean } from "../../core/suggest.js";
import { memberOf, sliceOf } from "../access.js";
import type { Budget } from "../budget.js";
import { type BuiltinCall, invoke } from "../builtins/builtin.js";
import { functions } from "../builtins/functions.js";
import { groupMember } from "../builtins/lists.js";
import { callMethod, changesSubject } from "../builtins/methods.js";
import { TemplateFault } from "../fault.js";
import { Frame } from "../frame.js";
import { spansIn } from "../labels/operations.js";
import type { RenderOptions, Scope } from "../types.js";
import { type Mapping, type Value, isMapping, isTruthy, setKey, textOf, toJson } from "../values.js";
import type { Arguments, Block, Expression, ExpressionOf } from "./syntax.js";

const STEPS_PER_CONTAINER = 8;

/** Gives expressions their values. What needs statements is left to `Renderer`. */
export abstract class JinjaEvaluator {
  protected readonly macros = new Map<string, (call: BuiltinCall) => string>();
  /** The lists and mappings that the template wrote itself, and so may change. */
  readonly #changeable = new WeakSet<object>();
  /** The lists and mappings that it has read from the scope, which are JSON already. */
  readonly #given = new WeakSet<object>();
  readonly #scope: Scope;
  #hasBuilt = false;

  constructor(
    scope: Scope,
    protected readonly options: RenderOptions,
    protected readonly budget: Budget,
  ) {
    this.#scope = scope;
  }

  protected abstract print(block: Block, frame: Frame): string;

  /** The value of a whole template. A part of the scope is passed on as it is, at no cost. */
  result(expression: Expression): Json | undefined {
    const value = this.value(expression, new Frame());
    const isJson = !this.#hasBuilt || value === undefined || this.#isGiven(value);
    return isJson ? (value as Json | undefined) : toJson(value, this.budget);
  }

  protected value(expression: Expression, frame: Frame): Value {
    const value = this.#lookUp(expression, frame);
    if (value === undefined && this.options.strict && expression.kind !== "choice") {
      throw new TemplateFault(`${describe(expression)} is undefined.`, "Supply it, or give it a `default`.").placed(
        expression.at,
      );
    }
    return value;
  }

  protected holds(expression: Expression, frame: Frame): boolean {
    return isTruthy(this.value(expression, frame), this.budget);
  }

  protected checkChangeable(value: Value): void {
    if (typeof value === "object" && value !== null && this.#changeable.has(value)) return;
    throw new TemplateFault(
      "Only a list or mapping that the template made can be changed.",
      "Start from `[]`, `{}` or `namespace()`.",
    );
  }

  /** Like `value`, but undefined is no error yet. */
  #lookUp(expression: Expression, frame: Frame): Value {
    try {
      this.budget.enter();
      const value = this.#evaluate(expression, frame);
      this.budget.leave();
      return value;
    } catch (error) {
      throw error instanceof TemplateFault ? error.placed(expression.at) : error;
    }
  }

  #evaluate(expression: Expression, frame: Frame): Value {
    const { budget } = this;
    switch (expression.kind) {
      case "literal":
        return expression.value;
      case "name": {
        const holder = frame.holding(expression.name);
        if (holder) return holder.names.get(expression.name);
        return this.#fromScope(memberOf(this.#scope, expression.name, budget));
      }
      case "member":
        return this.#member(expression, frame);
      case "slice":
        return this.#built(
          sliceOf(this.value(expression.subject, frame), this.#values(expression.bounds, frame), budget),
        );
      case "list":
        return this.#made(this.#values(expression.items, frame));
      case "mapping":
        return this.#made(this.#mapping(expression, frame));
      case "not":
        return !this.holds(expression.subject, frame);
      case "and":
      case "or": {
        const left = this.value(expression.left, frame);
        return isTruthy(left, budget) === (expression.kind === "or") ? left : this.value(expression.right, frame);
      }
      case "binary":
        return this.#built(
          expression.operator(this.value(expression.left, frame), this.value(expression.right, frame), budget),
        );
      case "comparison":
        return this.#comparison(expression, frame);
      case "choice": {
        const chosen = this.holds(expression.test, frame) ? expression.then : expression.otherwise;
        return chosen && this.value(chosen, frame);
      }
      case "filter":
        return this.#filter(expression, frame);
      case "method":
        return this.#built(this.#method(expression, frame));
      case "call":
        return this.#function(this.#call(expression, frame));
      case "capture":
        return this.print(expression.body, new Frame(frame));
    }
  }

  #member(expression: ExpressionOf<"member">, frame: Frame): Value {
    const subject = this.#lookUp(expression.subject, frame);
    const key = this.value(expression.key, frame);
    if (expression.key.kind !== "literal") this.#noteTested([key]);
    const member = memberOf(subject, key, this.budget);
    if (member !== undefined) return this.#isGiven(subject) ? this.#fromScope(member) : member;
    const root = rootOf(expression);
    if (root.kind === "name" && this.options.strictRoots?.includes(root.name) && !frame.holding(root.name)) {
      const hint = "Name a key that exists. For one that may be absent, write `.get('key', fallback)`.";
      throw new TemplateFault(`${describe(expression)} does not exist.`, hint, "field_not_found");
    }
    return groupMember(subject, key);
  }

  #values(expressions: readonly Expression[], frame: Frame): Value[] {
    return expressions.map((expression) => this.value(expression, frame));
  }

  #fromScope(value: Value): Value {
    if (typeof value === "object" && value !== null) this.#given.add(value);
    return value;
  }

  #isGiven(value: Value): boolean {
    return typeof value === "object" && value !== null && this.#given.has(value);
  }

  #built(value: Value): Value {
    if (typeof value === "object") this.#hasBuilt = true;
    return value;
  }

  #made(value: Value): Value {
    this.budget.spend(STEPS_PER_CONTAINER);
    if (typeof value === "object" && value !== null) this.#changeable.add(value);
    return this.#built(value);
  }

  #mapping({ entries }: ExpressionOf<"mapping">, frame: Frame): Mapping {
    const mapping: Mapping = {};
    for (const [key, value] of entries)
      setKey(mapping, textOf(this.value(key, frame), this.budget), this.value(value, frame));
    return mapping;
  }

  #comparison({ first, rest }: ExpressionOf<"comparison">, frame: Frame): boolean {
    let left = this.value(first, frame);
    for (const [operator, operand] of rest) {
      const right = this.value(operand, frame);
      this.#noteTested([left, right]);
      if (!operator(left, right, this.budget)) return false;
      left = right;
    }
    return true;
  }

  #noteTested(operands: Value[]): void {
    const { labels } = this.budget;
    labels?.noteTested(spansIn(labels, operands, this.budget));
  }

  #call({ name, args }: { name: string; args: Arguments }, frame: Frame): BuiltinCall {
    const positional = this.#values(args.positional, frame);
    return { name, positional, keywords: args.keywords.map(([key, value]) => [key, this.value(value, frame)]) };
  }

  #filter(filter: ExpressionOf<"filter">, frame: Frame): Value {
    const { builtin, subject } = filter;
    if (!builtin.handlesUndefined) {
      const result = invoke(builtin, this.value(subject, frame), this.#call(filter, frame), this.budget);
      return filter.name === "list" ? this.#made(result) : this.#built(result);
    }
    const value = this.#lookUp(subject, frame);
    // In `a | default(b) | default(c)`, neither `a` nor `b` has to exist.
    const positional = filter.args.positional.map((argument) => this.#lookUp(argument, frame));
    const call = this.#call({ name: filter.name, args: { positional: [], keywords: filter.args.keywords } }, frame);
    return invoke(builtin, value, { ...call, positional }, this.budget);
  }

  #method(method: ExpressionOf<"method">, frame: Frame): Value {
    const subject = this.value(method.subject, frame);
    const call = this.#call(method, frame);
    if (call.name === "cycle" && isMapping(subject) && typeof subject.index0 === "number") {
      return call.positional[subject.index0 % call.positional.length];
    }
    if (changesSubject(call.name)) this.checkChangeable(subject);
    return callMethod(subject, call, this.budget);
  }

  #function(call: BuiltinCall): Value {
    const macro = this.macros.get(call.name);
    if (macro) return macro(call);
    const builtin = own(functions, call.name);
    if (builtin) return this.#made(invoke(builtin, undefined, call, this.budget));
    const host = this.options.functions ?? {};
    const hostFunction = own(host, call.name);
    if (!hostFunction) {
      const known = [...Object.keys(functions), ...Object.keys(host), ...this.macros.keys()];
      throw new TemplateFault(
        `Unknown function \`${call.name}\`.`,
        didYouMean(call.name, known) ?? `The functions here are: ${known.join(", ")}.`,
      );
    }
    if (call.keywords.length > 0) throw new TemplateFault(`\`${call.name}\` takes no named arguments.`);
    return hostFunction(...call.positional.map((value) => (value === undefined ? value : toJson(value, this.budget))));
  }
}

function rootOf(expression: Expression): Expression {
  return expression.kind === "member" ? rootOf(expression.subject) : expression;
}

function describe(expression: Expression): string {
  const path = pathOf(expression);
  return path === undefined ? "The value" : `\`${path}\``;
}

/** As the author wrote it, leaving out computed keys, which may be secret. */
function pathOf(expression: Expression): string | undefined {
  if (expression.kind === "name") return expression.name;
  if (expression.kind !== "member") return undefined;
  const parent = pathOf(expression.subject);
  if (parent === undefined) return undefined;
  const key = expression.key.kind === "literal" ? expression.key.value : undefined;
  if (typeof key === "string") return /^\w+$/.test(key) ? `${parent}.${key}` : `${parent}["${key}"]`;
  return `${parent}[${typeof key === "number" ? key : "..."}]`;
}
