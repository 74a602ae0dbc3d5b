import { KeywardError } from "../core/errors.js";
import { type Json, isObject, parseVerbatim } from "../core/json.js";
import { type Path, formatPath } from "../core/problems.js";
import { Budget } from "./budget.js";
import { cached } from "./cache.js";
import { withPlace } from "./fault.js";
import { Frame } from "./frame.js";
import { needsOfTemplate } from "./jinja/needs.js";
import { parseBareExpression, parseTemplate } from "./jinja/parse.js";
import { Renderer } from "./jinja/renderer.js";
import type { Template } from "./jinja/syntax.js";
import { labelParsed } from "./labels/json.js";
import { evaluateScript, needsOfScript } from "./rhai/index.js";
import type { Condition, Needs, RenderOptions, Scope } from "./types.js";
import { isTruthy } from "./values.js";

const NO_NEEDS: Needs = { paths: [], calls: [] };

const templateOf = cached(parseTemplate);
const bareExpressionOf = cached(parseBareExpression);

export function isTemplate(text: string): boolean {
  return /\{[{%#]/.test(text);
}

/** One `{{ expression }}` keeps its type. Anything else is text, parsed if the template spells a JSON object or array. */
export function render(source: string, scope: Scope, options: RenderOptions = {}): Json {
  return renderWithin(budgetOf(options), source, scope, options);
}

/** Always text, and never parsed again. */
export function renderText(source: string, scope: Scope, options: RenderOptions = {}): string {
  return printWithin(budgetOf(options), source, scope, options);
}

/**
 * Renders every string in a value, and its keys as text. The limits apply to the value as a whole.
 * `optionsAt` gives the options for the string at each path.
 */
export function renderValue(
  value: Json,
  scope: Scope,
  options: RenderOptions = {},
  optionsAt: (path: Path) => RenderOptions = () => options,
): Json {
  const budget = budgetOf(options);
  return mapTemplates(
    value,
    (source, path) => renderWithin(budget, source, scope, optionsAt(path)),
    (source) => printWithin(budget, source, scope, options),
  );
}

/** The value of a template or of a bare expression such as `n > 3`. */
export function evaluate(source: string, scope: Scope, options: RenderOptions = {}): Json | undefined {
  return withPlace(source, () => run(expressionOf(source), scope, options, budgetOf(options)));
}

export function holds(condition: Condition, scope: Scope, options: RenderOptions = {}): boolean {
  if (typeof condition === "boolean") return condition;
  const budget = budgetOf(options);
  if (typeof condition !== "string") return isTruthy(evaluateScript(condition.rhai, scope), budget);
  return withPlace(condition, () => {
    const template = expressionOf(condition);
    if (template.whole) return new Renderer(scope, options, budget).holds(template.whole, new Frame());
    return isTruthy(run(template, scope, options, budget), budget);
  });
}

/** What the strings and keys of a value need. Throws `invalid_template` at the first that is malformed. */
export function needsOf(value: Json): Needs {
  const found: Needs[] = [];
  const note = (source: string): string => {
    found.push(withPlace(source, () => needsOfTemplate(templateOf(source))));
    return source;
  };
  mapTemplates(value, note, note);
  return { paths: found.flatMap(({ paths }) => paths), calls: found.flatMap(({ calls }) => calls) };
}

export function needsOfExpression(source: string): Needs {
  return withPlace(source, () => needsOfTemplate(expressionOf(source)));
}

export function needsOfCondition(condition: Condition): Needs {
  if (typeof condition === "boolean") return NO_NEEDS;
  if (typeof condition === "string") return needsOfExpression(condition);
  return { paths: needsOfScript(condition.rhai).variables.map((name) => [name]), calls: [] };
}

function budgetOf({ budget = new Budget(), labels }: RenderOptions): Budget {
  budget.labels = labels;
  return budget;
}

function expressionOf(source: string): Template {
  return isTemplate(source) || source.trim() === "" ? templateOf(source) : bareExpressionOf(source);
}

function renderWithin(budget: Budget, source: string, scope: Scope, options: RenderOptions): Json {
  return isTemplate(source)
    ? (withPlace(source, () => run(templateOf(source), scope, options, budget)) ?? null)
    : source;
}

function printWithin(budget: Budget, source: string, scope: Scope, options: RenderOptions): string {
  return isTemplate(source)
    ? withPlace(source, () => new Renderer(scope, options, budget).print(templateOf(source).body))
    : source;
}

function run({ body, whole }: Template, scope: Scope, options: RenderOptions, budget: Budget): Json | undefined {
  const renderer = new Renderer(scope, options, budget);
  if (whole) return renderer.result(whole);
  const { text, opensWithData } = renderer.output(body);
  const value = !options.keepText && !opensWithData && /^\s*[[{]/.test(text) ? (parseVerbatim(text) ?? text) : text;
  if (options.labels && value !== text) labelParsed(options.labels, text);
  return value;
}

function mapTemplates(
  root: Json,
  changeValue: (source: string, path: Path) => Json,
  changeKey: (source: string) => string,
): Json {
  const path: Path[number][] = [];
  const visitAt = <T>(step: Path[number], work: () => T): T => {
    path.push(step);
    const result = work();
    path.pop();
    return result;
  };
  const visit = (value: Json): Json => {
    if (typeof value === "string") return isTemplate(value) ? changeValue(value, path) : value;
    if (Array.isArray(value)) return value.map((item, index) => visitAt(index, () => visit(item)));
    if (!isObject(value)) return value;
    const visitEntry = ([key, item]: [string, Json]): [string, Json] =>
      visitAt(key, () => [isTemplate(key) ? changeKey(key) : key, visit(item)]);
    const entries = Object.entries(value).map(visitEntry);
    const mapping = Object.fromEntries(entries);
    if (Object.keys(mapping).length === entries.length) return mapping;
    throw new KeywardError("invalid_template", "Two keys render to the same text.", "Give each a name of its own.");
  };
  try {
    return visit(root);
  } catch (error) {
    throw error instanceof KeywardError && path.length > 0 ? error.at(`\`${formatPath(path)}\``) : error;
  }
}
