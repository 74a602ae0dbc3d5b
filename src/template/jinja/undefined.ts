import { isSlip, nearest } from "../../core/suggest.js";
import { TemplateFault } from "../fault.js";
import { type UndefinedPolicy, type UndefinedUse, VARIABLE_ROOTS } from "../types.js";
import { type Value, isMapping } from "../values.js";
import type { AbsentAttribute } from "./attributes.js";
import { keysRead } from "./expression-kinds.js";
import type { Expression, ExpressionOf } from "./syntax.js";

/** Authors test for these, so their absence is no sign of a misspelling. */
const OPTIONAL_KEYS = ["error"];
/** Other languages ask a list for its length by these. */
const SIZE_KEYS = ["length", "size", "count"];
/** A shorter name is one slip away from too many others. */
const SHORTEST_SUGGESTED = 3;
/** A test of a shorter one may well ask for another word, as `next` beside `text` does. */
const SHORTEST_REFUSED_TEST = 5;
const MOST_SEARCHED_KEYS = 200;

/** The first name or key of a path that does not exist, and the value that lacks it. */
export interface Miss {
  readonly expression: Expression;
  readonly subject?: Value;
}

/** The name that an undefined one resembles. Unless it is `likely`, the two may well be different fields. */
interface Guess {
  readonly meant?: string;
  readonly likely: boolean;
  /** It is worth a warning even in a test. */
  readonly isPlausible?: true;
}

const NO_GUESS: Guess = { likely: false };

/** Applies an `UndefinedPolicy` for one rendering. */
export class UndefinedCheck {
  /** An expression in a loop is reported once. */
  readonly #reported = new Set<Expression>();

  constructor(private readonly policy: UndefinedPolicy) {}

  /** `isWhole` says that the expression is all of the template. */
  missing({ expression, subject }: Miss, tested: boolean, isWhole: boolean): void {
    if (this.#reported.has(expression)) return;
    this.#reported.add(expression);
    const guess = this.#guess(expression, subject);
    const hint = `${checkOrSuggest(guess.meant)} If it may be absent, give it a \`default\`.`;
    // Records often lack a field, and a test is how authors ask for it.
    const meant =
      tested && !guess.likely && !guess.isPlausible && expression.kind === "member" ? undefined : guess.meant;
    const use = { message: `${describe(expression)} is undefined.`, meant, tested };
    this.#report(use, guess.likely, expression, isWhole, hint);
  }

  /** An attribute that is only selected by may be one that few items have, so it counts as a test unless it looks misspelt. */
  attribute(filter: ExpressionOf<"filter">, { key, item }: AbsentAttribute, tested: boolean): void {
    if (this.#reported.has(filter)) return;
    this.#reported.add(filter);
    const keys = Object.keys(item).slice(0, MOST_SEARCHED_KEYS);
    const flag = keys.find((known) => known === `is_${key}` || key === `is_${known}`);
    const { meant, likely } = flag === undefined ? guessAmong(key, keys) : { meant: flag, likely: true };
    const isTest = tested || (!likely && ["selectattr", "rejectattr"].includes(filter.name));
    const message = `No item given to \`${filter.name}\` has \`${key}\`.`;
    const hint = `${checkOrSuggest(meant)} If it may be absent, give \`map\` a \`default\`, or select the items where it is \`defined\`.`;
    this.#report(
      { message, meant: isTest && !likely ? undefined : meant, tested: isTest },
      likely,
      filter,
      false,
      hint,
    );
  }

  /** Reports a value that is null, or text with a gap, because its variable was made from an undefined value. */
  present(expression: Expression, value: Value, isWhole: boolean): void {
    if (value !== null && typeof value !== "string") return;
    const path = keysRead(expression);
    const [name = "", ...below] = path.slice(VARIABLE_ROOTS.includes(path[0] ?? "") ? 1 : 0);
    if (!this.policy.isIncomplete(name) || (value !== null && below.length > 0)) return;
    const message = `${describe(expression)} was set from a value that is undefined.`;
    const hint = `Check the names where \`${name}\` is set. If one may be absent, give it a \`default\` there.`;
    this.#report({ message, meant: undefined, tested: false }, false, expression, isWhole && value === null, hint);
  }

  /**
   * `get` says that a key may be absent, so only one that looks misspelt is reported. It is refused as a test would be
   * among the playbook's own names, and not in a record, whose keys may well resemble each other.
   */
  absentKey(read: ExpressionOf<"member">, subject: Value): void {
    const { meant, likely } = this.#guess(read, subject);
    if (!likely) return;
    const isDeclared = ["workload", ...VARIABLE_ROOTS].includes(pathOf(read.subject) ?? "");
    const hint = `${checkOrSuggest(meant)} If it may be absent, give \`get\` a default.`;
    this.#report({ message: `${describe(read)} is undefined.`, meant, tested: true }, isDeclared, read, false, hint);
  }

  /** The key that was most likely meant, if the one that is read does not exist. */
  meantBy(read: ExpressionOf<"member">, subject: Value): string | undefined {
    return this.#guess(read, subject).meant;
  }

  /** `env != prod` holds even when `env` is `prod`. */
  unquoted({ name, at }: ExpressionOf<"name">): never {
    throw new TemplateFault(`\`${name}\` is undefined.`, `If it is meant as text, write \`'${name}'\`.`).placed(at);
  }

  typeMismatch(): void {
    const message = "Text is compared with the number or boolean that it spells, and they are not equal.";
    this.policy.note({
      message,
      meant: undefined,
      tested: true,
      hint: "Convert one side with `int`, `bool` or `string`.",
    });
  }

  #report(use: UndefinedUse, likely: boolean, { at }: Expression, isWhole: boolean, hint: string): void {
    const { refuse, note } = this.policy;
    const { meant, tested } = use;
    const refused = tested
      ? likely && (meant?.split(".").at(-1)?.length ?? 0) >= SHORTEST_REFUSED_TEST
      : likely || refuse === "always" || (refuse === "text" && !isWhole);
    if (refuse !== undefined && refused) throw new TemplateFault(use.message, hint).placed(at);
    if (!tested) this.policy.noteGap?.();
    note(use);
  }

  #guess(expression: Expression, subject: Value): Guess {
    if (expression.kind === "name") return guessAmong(expression.name, this.policy.names());
    if (expression.kind !== "member" || expression.key.kind !== "literal") return NO_GUESS;
    const [parent, key] = [pathOf(expression.subject), expression.key.value];
    if (parent === undefined || typeof key !== "string" || OPTIONAL_KEYS.includes(key)) return NO_GUESS;
    if (Array.isArray(subject) && hasKey(subject[0], key)) return plausible(`${parent}[0].${key}`);
    if (Array.isArray(subject) && SIZE_KEYS.includes(key)) return { meant: `${parent} | length`, likely: true };
    if (!isMapping(subject)) return NO_GUESS;
    const keys = Object.keys(subject).slice(0, MOST_SEARCHED_KEYS);
    const holder = ["data", "result"].find((name) => hasKey(subject[name], key));
    if (holder !== undefined) return { meant: `${parent}.${holder}.${key}`, likely: true };
    if (Array.isArray(subject.rows) && hasKey(subject.rows[0], key)) return plausible(`${parent}.rows[0].${key}`);
    const isVariable = ["ctx", "iter", "steps"].includes(parent);
    const { meant, likely } = guessAmong(key, isVariable ? [...keys, ...this.policy.names()] : keys);
    return meant === undefined ? NO_GUESS : { meant: `${parent}.${meant}`, likely };
  }
}

function plausible(meant: string): Guess {
  return { meant, likely: false, isPlausible: true };
}

function hasKey(value: Value, key: string): boolean {
  return isMapping(value) && Object.hasOwn(value, key);
}

function checkOrSuggest(meant: string | undefined): string {
  return meant === undefined ? "Check the name." : `Did you mean \`${meant}\`?`;
}

function guessAmong(word: string, known: Iterable<string>): Guess {
  const meant = word.length < SHORTEST_SUGGESTED || OPTIONAL_KEYS.includes(word) ? undefined : nearest(word, known);
  return meant === undefined || meant === word ? NO_GUESS : { meant, likely: isSlip(word, meant) };
}

export function describe(expression: Expression): string {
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
