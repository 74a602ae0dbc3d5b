import type { Path } from "../../core/problems.js";
import type { BuiltinCall } from "../builtins/builtin.js";
import { TemplateFault } from "../fault.js";
import type { Frame } from "../frame.js";
import type { UndefinedPolicy } from "../types.js";
import type { Value } from "../values.js";
import { attributeOf } from "./attributes.js";
import {
  ITEM_PRINTERS,
  KEY_FILTERS,
  PRINTING_FILTERS,
  allowsNull,
  asMember,
  passesOn,
  rootOf,
} from "./expression-kinds.js";
import { GapItems } from "./gap-items.js";
import type { Expression, ExpressionOf } from "./syntax.js";
import { describe } from "./undefined.js";

/** A place in a text where null printed as nothing, which turns `LIKE '{{ prefix }}%'` into every row. */
export interface Gap {
  readonly message: string;
  readonly hint: string;
  readonly at: number;
}

/** A value, with its first gap for the caller to report or not. */
export interface Withheld {
  readonly value: Value;
  readonly gap: Gap | undefined;
}

function nullPrinted(expression: Expression, meant: string | undefined): Gap {
  const remedy = "Give it a value or a `default`, or pass it whole in `params`.";
  return {
    message: `${describe(expression)} is null, and would print as nothing.`,
    hint: meant === undefined ? remedy : `Did you mean \`${meant}\`? ${remedy}`,
    at: expression.at,
  };
}

function nullGivenTo(operation: string, { at }: Expression): Gap {
  return {
    message: `A null given to \`${operation}\` would print as nothing.`,
    hint: "Give it a `default`. In a list, apply `map('default', '')`, or `reject('none')` to leave it out.",
    at,
  };
}

const AN_ITEM = "One of the texts";

function madeEarlier(subject: string, { at }: Expression): Gap {
  return {
    message: `${subject} was made from a null or undefined value, which printed as nothing.`,
    hint: "Where the text is made, give that value a `default`.",
    at,
  };
}

/** Applies an `UndefinedPolicy` to the gaps of one rendering. */
export class GapCheck {
  readonly items: GapItems;
  /** Set while a value is computed that may never be printed. */
  #withheld: Gap[] | undefined;
  readonly #ofLocals = new Map<string, { readonly value: Value; readonly gap: Gap | undefined }>();
  /** The latest expression that read a text with a gap. */
  #gapRead: Expression | undefined;
  #noted = 0;

  /** What gave the latest null. Undefined if the author wrote that null, or allowed for it. */
  #nullSource: Expression | undefined;
  /** The latest `get` that did not find its key, and the key that it most likely meant. */
  #absentKey: { readonly get: Expression; readonly meant: string | undefined } | undefined;

  constructor(private readonly policy: UndefinedPolicy | undefined) {
    this.items = new GapItems(policy?.hasGap);
  }

  /** How many gaps the policy has been told of. */
  get noted(): number {
    return this.#noted;
  }

  /** Hears of each expression that gives null, innermost first. */
  noteNull(expression: Expression): void {
    if (!passesOn(expression)) this.#nullSource = allowsNull(expression) ? undefined : expression;
  }

  /** The latest null only decided a test, as in `{{ id and 'WHERE ...' }}`. */
  allowNull(): void {
    this.#nullSource = undefined;
  }

  noteAbsentKey(get: Expression, meant: string | undefined): void {
    this.#absentKey = { get, meant };
  }

  /** Reports that the latest null is printed. */
  printNull(): void {
    const source = this.#nullSource;
    const meant = source === this.#absentKey?.get ? this.#absentKey?.meant : undefined;
    if (source) this.report(nullPrinted(asMember(source), meant));
  }

  report(gap: Gap, below?: Path): void {
    if (this.#withheld) return void this.#withheld.push(gap);
    const refuse = (below && this.policy?.refuseBelow?.(below)) ?? this.policy?.refuse;
    if (refuse === "always" || refuse === "text") throw new TemplateFault(gap.message, gap.hint).placed(gap.at);
    this.#noted++;
    this.policy?.noteGap?.(below);
  }

  /** Checks an item or argument that an operation writes into its text. */
  checkPrinted(operation: string, expression: Expression, item: Value): void {
    if (item === null || (item === undefined && operation === "map")) this.report(nullGivenTo(operation, expression));
    else if (ITEM_PRINTERS.includes(operation) && this.items.has(item)) this.report(madeEarlier(AN_ITEM, expression));
  }

  /** Looks at the items that `map` or `join` is about to read. */
  checkItems(filter: Expression, items: Value, call: BuiltinCall): void {
    if (!this.policy || !Array.isArray(items) || !["map", "join"].includes(call.name)) return;
    const [applied] = call.positional;
    const attribute = attributeOf(call);
    if (typeof attribute === "string") this.items.openAttribute(items, attribute.split("."));
    if (call.name !== "map" || typeof applied !== "string" || !PRINTING_FILTERS.has(applied)) return;
    for (const item of items) this.checkPrinted("map", filter, item);
  }

  /** Checks the texts within the list or mapping that a whole template gives. */
  checkResult(expression: Expression, value: Value): void {
    for (const path of this.items.within(value)) this.report(madeEarlier(AN_ITEM, expression), path);
  }

  withhold(work: () => Value): Withheld {
    const [outer, found] = [this.#withheld, [] as Gap[]];
    this.#withheld = found;
    const value = work();
    this.#withheld = outer;
    return { value, gap: found[0] };
  }

  /** Computes a template's own variable. It may only be tested, so its gap counts once it is used. */
  defineLocal(name: string, work: () => Value): Value {
    const { value, gap } = this.withhold(work);
    this.#ofLocals.set(name, { value, gap });
    return value;
  }

  /** Hears of each name that is read. A local that no `set` defined is an item of a loop, or a macro's argument. */
  noteName(expression: ExpressionOf<"name">, value: Value, isLocal: boolean): void {
    if (!isLocal) this.#noteRead(expression, this.items.inName(expression.name, value));
    else this.#noteRead(expression, this.items.has(value) && this.#ofLocals.get(expression.name)?.value !== value);
  }

  /** Hears of each item that is read under a key. */
  noteItem(expression: Expression, holder: Value, key: Value, item: Value): void {
    const place = Array.isArray(holder) && typeof key === "number" && key < 0 ? holder.length + key : key;
    const isKey = typeof place === "string" || typeof place === "number";
    this.#noteRead(expression, isKey && this.items.underKey(holder, String(place), item));
  }

  /** Hears of each filter's result, which may be an item of its subject. */
  noteFiltered(filter: ExpressionOf<"filter">, subject: Value, argument: Value, result: Value): void {
    const { name } = filter;
    if (KEY_FILTERS.includes(name)) this.noteItem(filter, subject, argument, result);
    else this.#noteRead(filter, Array.isArray(subject) && name !== "join" && this.items.has(result));
    if (name === "map" && argument !== "default") this.items.addMapped(subject, result);
  }

  #noteRead(expression: Expression, hasGap: boolean): void {
    this.#gapRead = hasGap ? expression : undefined;
  }

  /** Reports the gap of the variable or item that an expression has just read, if it has one. */
  checkVariable(expression: Expression, value: Value, frame: Frame): void {
    if (!this.policy) return;
    const read = asMember(expression);
    const root = rootOf(read);
    const name = root.kind === "name" ? root.name : "";
    const local = this.#ofLocals.get(name);
    const ofLocal = local?.value === frame.holding(name)?.names.get(name) ? local?.gap : undefined;
    const gap = ofLocal ?? (this.#gapRead === expression ? madeEarlier(describe(read), expression) : undefined);
    if (!gap) return;
    this.report(gap);
    if (typeof value === "string" && !this.#withheld) this.items.addText(value);
  }
}
