import { type Json, own } from "../../core/json.js";
import { memberOf, sliceOf } from "../access.js";
import type { Budget } from "../budget.js";
import { type BuiltinCall, invoke } from "../builtins/builtin.js";
import { functions } from "../builtins/functions.js";
import { groupMember } from "../builtins/lists.js";
import { mappingOf } from "../builtins/mappings.js";
import { callMethod, changesSubject } from "../builtins/methods.js";
import { tests } from "../builtins/tests.js";
import { TemplateFault } from "../fault.js";
import { type BindingTarget, Frame } from "../frame.js";
import { spansIn } from "../labels/operations.js";
import type { RenderOptions, Scope } from "../types.js";
import { type Value, holderOf, isMapping, isNumber, isTruthy, needsFallback, textOf, wrappedBy } from "../values.js";
import { absentAttribute } from "./attributes.js";
import {
  CHOOSING,
  GAP_FREE_FILTERS,
  KEY_FILTERS,
  PRINTING_FILTERS,
  WHOLE_FILTERS,
  asMember,
  isChange,
  isPath,
  rootOf,
} from "./expression-kinds.js";
import { GapCheck, type Withheld } from "./gaps.js";
import { keyIn } from "./headers.js";
import { callHost } from "./host-functions.js";
import { comparisons, operators } from "./operators.js";
import { Origins } from "./origins.js";
import type { Arguments, Block, Expression, ExpressionOf } from "./syntax.js";
import { type Miss, UndefinedCheck, describe } from "./undefined.js";

/** Gives expressions their values. What needs statements is left to `Renderer`. */
export abstract class JinjaEvaluator {
  protected readonly macros = new Map<string, (call: BuiltinCall) => string>();
  protected readonly origins: Origins;
  readonly #check: UndefinedCheck | undefined;
  /** What the value that is being computed is for. An `optional` one has a `default`. */
  #purpose: "value" | "test" | "optional" = "value";
  #whole: Expression | undefined;
  #lastMiss: Miss | undefined;
  /** The first undefined value within the subject of a `default`. */
  #covered: Miss | undefined;
  readonly #gaps: GapCheck;

  constructor(
    private readonly scope: Scope,
    protected readonly options: RenderOptions,
    protected readonly budget: Budget,
  ) {
    this.#check = options.onUndefined && new UndefinedCheck(options.onUndefined);
    this.origins = new Origins(budget);
    this.#gaps = new GapCheck(options.onUndefined);
    budget.onTypeMismatch = () => this.#check?.typeMismatch();
  }

  protected abstract print(block: Block, frame: Frame): string;

  /** The value of a whole template. A part of the scope is passed on as it is, at no cost. */
  result(expression: Expression): Json | undefined {
    this.#whole = expression;
    const value = this.value(expression, new Frame());
    const json = this.origins.asJson(value);
    this.#gaps.checkResult(expression, value);
    return json;
  }

  holds(expression: Expression, frame: Frame): boolean {
    return isTruthy(this.#tested(expression, frame), this.budget);
  }

  protected value(expression: Expression, frame: Frame): Value {
    if (this.#purpose === "test") return this.inspected(expression, frame);
    const value = this.#read(expression, frame);
    return wrappedBy(value)?.passOn() ?? value;
  }

  /** The value for an operation that looks into it, which sees through a wrapper. */
  protected inspected(expression: Expression, frame: Frame): Value {
    const value = this.#unwrapped(expression, this.#read(expression, frame));
    return this.#purpose === "test" ? value : this.#gaps.items.open(value);
  }

  #unwrapped(expression: Expression, value: Value): Value {
    const inner = wrappedBy(value);
    if (inner?.value === null) this.#gaps.noteNull(expression);
    return inner ? this.origins.fromScope(inner.value) : value;
  }

  /** Leaves a wrapper as it is, so that its own keys can be read. */
  #read(expression: Expression, frame: Frame): Value {
    const value = this.#lookUp(expression, frame);
    if (value !== undefined) {
      if (this.#check) this.#checkRead(expression, value, frame);
    } else if (!CHOOSING.includes(expression.kind)) {
      this.#missing(expression);
    }
    return value;
  }

  /** The value of an expression that is written into a longer text. */
  protected printed(expression: Expression, frame: Frame): Value {
    const value = this.value(expression, frame);
    if (value === null) this.#gaps.printNull();
    return value;
  }

  /** The value for a template's own variable, which may be undefined until it is used. */
  protected bound(target: BindingTarget, expression: Expression, frame: Frame): Value {
    if (this.options.strict) return this.value(expression, frame);
    const work = (): Value => this.#lookUpText(expression, frame);
    if (typeof target === "string" && !isChange(expression)) return this.#gaps.defineLocal(target, work);
    return this.#gaps.items.open(work());
  }

  /** Whether it is a name of the scope, or a part of one. */
  protected readsScope(expression: Expression, frame: Frame): boolean {
    const root = rootOf(expression);
    return root.kind === "name" && !frame.holding(root.name);
  }

  /** Checks a value that may have been read from a variable for what went missing where that was made. */
  #checkRead(expression: Expression, value: Value, frame: Frame): void {
    const read = asMember(expression);
    // A `get` with a default allows for a null.
    const isVariable = this.#purpose === "value" && this.readsScope(value === null ? expression : read, frame);
    if (isVariable) this.#check?.present(read, value, expression === this.#whole);
    this.#gaps.checkVariable(expression, value, frame);
  }

  /** Like `#lookUp`, but text with a gap counts. */
  #lookUpText(expression: Expression, frame: Frame): Value {
    const value = this.#lookUp(expression, frame);
    this.#gaps.checkVariable(expression, value, frame);
    return value;
  }

  /** Does an operation that may write its items or arguments into text. */
  #printing(name: string, expression: Expression, operation: () => Value): Value {
    if (!this.#check) return operation();
    this.budget.onPrinted = (item) => {
      // An item that lacks an attribute leaves a hole. An undefined argument was reported when it was read.
      if (item === undefined && name === "join") this.#missing(expression);
      else this.#gaps.checkPrinted(name, expression, item);
    };
    const result = operation();
    this.budget.onPrinted = undefined;
    return result;
  }

  #missing(expression: Expression): void {
    if (this.options.strict) {
      const hint = "Supply it, or give it a `default`.";
      throw new TemplateFault(`${describe(expression)} is undefined.`, hint).placed(expression.at);
    }
    const miss = (isPath(expression) ? this.#lastMiss : undefined) ?? { expression };
    if (this.#purpose === "optional") this.#covered ??= miss;
    else this.#check?.missing(miss, this.#purpose === "test", expression === this.#whole);
  }

  #tested(expression: Expression, frame: Frame): Value {
    return this.#testing(() => this.value(expression, frame));
  }

  /** Text that is only tested may have a gap. */
  #testing(work: () => Value): Value {
    return this.#gaps.withhold(() => this.#for("test", work)).value;
  }

  #for<T>(purpose: "test" | "optional", work: () => T): T {
    const outer = this.#purpose;
    this.#purpose = purpose;
    const result = work();
    this.#purpose = outer;
    return result;
  }

  /** Like `value`, but undefined is no error yet. */
  #lookUp(expression: Expression, frame: Frame): Value {
    try {
      this.budget.enter();
      const { noted } = this.#gaps;
      const value = this.#evaluate(expression, frame);
      this.budget.leave();
      if (value === null) this.#gaps.noteNull(expression);
      else if (typeof value === "string" && this.#gaps.noted > noted) this.#gaps.items.addText(value);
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
        const value = holder
          ? holder.names.get(expression.name)
          : this.origins.fromScope(memberOf(this.scope, expression.name, budget));
        this.#lastMiss = value === undefined ? { expression } : undefined;
        this.#gaps.noteName(expression, value, holder !== undefined);
        return value;
      }
      case "member":
        return this.#member(expression, frame);
      case "slice":
        return this.origins.built(
          sliceOf(this.inspected(expression.subject, frame), this.#values(expression.bounds, frame), budget),
        );
      case "list":
        return this.origins.made(this.#values(expression.items, frame));
      case "mapping":
        return this.#mapping(expression, frame);
      case "not":
        return !this.holds(expression.subject, frame);
      case "and": {
        const left = this.#tested(expression.left, frame);
        if (isTruthy(left, budget)) return this.value(expression.right, frame);
        this.#gaps.allowNull();
        return left;
      }
      case "or": {
        const { value: read, gap } = this.#gaps.withhold(() =>
          this.#for("test", () => this.#read(expression.left, frame)),
        );
        const left = this.#unwrapped(expression.left, read);
        const passesOver = this.#purpose === "test" ? !isTruthy(left, budget) : needsFallback(left, budget);
        if (passesOver) return this.value(expression.right, frame);
        if (gap) this.#gaps.report(gap);
        return read;
      }
      case "binary": {
        const { operator, left, right } = expression;
        const read = operator === operators["~"]?.[1] ? "printed" : "inspected";
        const [a, b] = [this[read](left, frame), this[read](right, frame)];
        const formats = operator === operators["%"]?.[1];
        return this.origins.built(
          formats ? this.#printing("%", expression, () => operator(a, b, budget)) : operator(a, b, budget),
        );
      }
      case "comparison":
        return this.#testing(() => this.#comparison(expression, frame));
      case "choice": {
        const chosen = this.holds(expression.test, frame) ? expression.then : expression.otherwise;
        return chosen && this.value(chosen, frame);
      }
      case "filter":
        return this.#filter(expression, frame);
      case "method":
        return this.origins.built(this.#method(expression, frame));
      case "call":
        return this.#function(this.#call(expression, frame));
      case "capture":
        return this.print(expression.body, new Frame(frame));
    }
  }

  #mapping(expression: ExpressionOf<"mapping">, frame: Frame): Value {
    const mapping = mappingOf(expression.entries, (part) => this.value(part, frame), this.budget);
    this.#gaps.items.addWritten(expression, mapping);
    return this.origins.made(mapping);
  }

  #member(expression: ExpressionOf<"member">, frame: Frame): Value {
    const holder = this.#lookUp(expression.subject, frame);
    const earlier = holder === undefined && isPath(expression.subject) ? this.#lastMiss : undefined;
    const key = this.value(expression.key, frame);
    const subject = isNumber(key) ? this.#unwrapped(expression.subject, holder) : holder;
    if (expression.key.kind !== "literal") this.#noteTested([key]);
    const member = memberOf(subject, keyIn(expression.subject, subject, key), this.budget);
    this.#gaps.noteItem(expression, subject, key, member);
    if (member !== undefined) return this.origins.isGiven(subject) ? this.origins.fromScope(member) : member;
    const root = rootOf(expression);
    if (root.kind === "name" && this.options.strictRoots?.includes(root.name) && !frame.holding(root.name)) {
      const hint = "Name a key that exists. For one that may be absent, write `.get('key', fallback)`.";
      throw new TemplateFault(`${describe(expression)} does not exist.`, hint, "field_not_found");
    }
    this.#lastMiss = earlier ?? { expression, subject };
    return groupMember(subject, key);
  }

  #values(expressions: readonly Expression[], frame: Frame): Value[] {
    return expressions.map((expression) => this.value(expression, frame));
  }

  #comparison({ first, rest }: ExpressionOf<"comparison">, frame: Frame): boolean {
    let left = this.value(first, frame);
    for (const [operator, operand] of rest) {
      const searches = operator === comparisons.in || operator === comparisons["not in"];
      const right = searches ? this.#read(operand, frame) : this.value(operand, frame);
      if (right === undefined && operand.kind === "name" && operand.name === left) this.#check?.unquoted(operand);
      this.#noteTested([left, right]);
      if (!operator(keyIn(operand, right, left), right, this.budget)) return false;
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
    const { name, builtin } = filter;
    if (builtin.handlesUndefined) return this.#default(filter, frame);
    const value = this.#subjectOf(filter, frame);
    const call = this.#call(filter, frame);
    const absent = this.#check && absentAttribute(value, call, this.budget);
    // A `default` that covers the whole result says that a part of it may be absent.
    if (absent) this.#check.attribute(filter, absent, this.#purpose !== "value");
    this.#gaps.checkItems(filter, value, call);
    const result = this.#printing(name, filter, () => invoke(builtin, value, call, this.budget));
    if (name === "get" && result === null) this.#checkKey(filter, value, call);
    this.#gaps.noteFiltered(filter, value, call.positional[0], result);
    return name === "list" ? this.origins.made(result) : this.origins.built(result);
  }

  #subjectOf({ name, builtin, subject }: ExpressionOf<"filter">, frame: Frame): Value {
    if (name === "bool" || own(tests, name) === builtin) return this.#tested(subject, frame);
    if (name === "length") return this.#gaps.withhold(() => this.#unwrapped(subject, this.#read(subject, frame))).value;
    if (GAP_FREE_FILTERS.includes(name)) return this.#gaps.withhold(() => this.inspected(subject, frame)).value;
    if (KEY_FILTERS.includes(name)) return this.#read(subject, frame);
    const value = WHOLE_FILTERS.includes(name) ? this.value(subject, frame) : this.inspected(subject, frame);
    if (value === null && PRINTING_FILTERS.has(name)) this.#gaps.printNull();
    return value;
  }

  /** Looks for a misspelling in the key of a `get` that gave null. */
  #checkKey(get: Expression, subject: Value, { positional, keywords }: BuiltinCall): void {
    const read = asMember(get);
    const isChecked = this.#purpose !== "optional" && positional.length + keywords.length === 1;
    if (!this.#check || !isChecked || read.kind !== "member") return;
    if (isMapping(subject) && holderOf(subject, textOf(positional[0], this.budget))) return;
    this.#gaps.noteAbsentKey(get, this.#check.meantBy(read, subject));
    this.#check.absentKey(read, subject);
  }

  #default(filter: ExpressionOf<"filter">, frame: Frame): Value {
    const { builtin, subject } = filter;
    const outer = this.#covered;
    this.#covered = undefined;
    const optional = (operand: Expression): Withheld =>
      this.#gaps.withhold(() => this.#for("optional", () => this.#lookUpText(operand, frame)));
    const { value: read, gap } = optional(subject);
    const value = this.#unwrapped(subject, read);
    const covered = this.#covered as Miss | undefined;
    this.#covered = outer;
    // In `a | default(b) | default(c)`, neither `a` nor `b` has to exist.
    const args = filter.args.positional.map(optional);
    const positional = args.map((argument) => argument.value);
    const call = this.#call({ name: filter.name, args: { positional: [], keywords: filter.args.keywords } }, frame);
    const result = invoke(builtin, value, { ...call, positional }, this.budget);
    if (result !== value && args[0]?.gap) this.#gaps.report(args[0].gap);
    // In `a | upper | default(b)`, an undefined `a` has become empty text, which the default does not replace.
    if (result !== value || result === (positional.length > 0 ? positional[0] : "")) return result;
    if (covered && this.#purpose === "value") this.#check?.missing(covered, false, false);
    if (gap) this.#gaps.report(gap);
    return read;
  }

  #method(method: ExpressionOf<"method">, frame: Frame): Value {
    const subject = method.name === "get" ? this.#read(method.subject, frame) : this.inspected(method.subject, frame);
    const call = this.#call(method, frame);
    if (call.name === "cycle" && isMapping(subject) && typeof subject.index0 === "number") {
      return call.positional[subject.index0 % call.positional.length];
    }
    if (call.name === "get" && call.positional.length > 0) {
      const positional = call.positional.with(0, keyIn(method.subject, subject, call.positional[0]));
      const result = callMethod(subject, { ...call, positional }, this.budget);
      if (result === null) this.#checkKey(method, subject, call);
      this.#gaps.noteItem(method, subject, positional[0], result);
      return result;
    }
    if (call.name === "join") this.#gaps.items.open(call.positional[0]);
    if (changesSubject(call.name)) this.origins.checkChangeable(subject);
    return this.#printing(call.name, method, () => callMethod(subject, call, this.budget));
  }

  #function(call: BuiltinCall): Value {
    const macro = this.macros.get(call.name);
    if (macro) return macro(call);
    const builtin = own(functions, call.name);
    if (builtin) return this.origins.made(invoke(builtin, undefined, call, this.budget));
    return callHost(this.options.functions ?? {}, call, this.macros.keys(), this.budget);
  }
}
