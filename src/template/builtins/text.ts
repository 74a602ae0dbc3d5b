import type { Budget } from "../budget.js";
import { wholeNumberOf } from "../numbers.js";
import {
  type TextEnd,
  joinItems,
  joinTexts,
  pad,
  replaceText,
  splitLines,
  splitText,
  splitWords,
  strip,
} from "../strings.js";
import {
  type Value,
  charactersOf,
  isAbsent,
  isTruthy,
  itemsOf,
  lengthOf,
  printedTextOf,
  searchable,
  textOf,
} from "../values.js";
import { type Builtin, type Builtins, builtin } from "./builtin.js";
import { formatBraces, formatPercent } from "./format.js";

const ENTITIES: Readonly<Record<string, string>> = {
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  '"': "&#34;",
  "'": "&#39;",
};

/** Works on the text of any subject. */
function onText(parameters: readonly string[], apply: Builtin<string>["apply"]): Builtin {
  return builtin(parameters, (value, budget, args, keywords) => apply(textOf(value, budget), budget, args, keywords));
}

const stripping = (side: TextEnd): Builtin =>
  onText(["chars"], (text, budget, [chars]) =>
    strip(text, isAbsent(chars) ? undefined : textOf(chars, budget), side, budget),
  );

const padding = (side: TextEnd): Builtin =>
  onText(["width", "fillchar"], (text, budget, [width, fill]) =>
    pad(text, wholeNumberOf(width ?? 80), textOf(fill ?? " ", budget), side, budget),
  );

/** Python takes one affix or a list of them. */
const affixed = (test: "startsWith" | "endsWith"): Builtin =>
  onText(["affix"], (text, budget, [affix]) =>
    itemsOf(Array.isArray(affix) ? affix : [affix], budget).some((item) => text[test](textOf(item, budget))),
  );

const finding = (search: "indexOf" | "lastIndexOf"): Builtin =>
  onText(["sub"], (text, budget, [part]) => {
    const needle = textOf(part, budget);
    // Searching backwards is the naive algorithm.
    if (search === "lastIndexOf") budget.spend((text.length * needle.length) / 64);
    const offset = searchable(text, needle, budget)[search](needle);
    return offset < 0 ? -1 : lengthOf(text.slice(0, offset), budget);
  });

const onlyOf = (stranger: RegExp): Builtin => onText([], (text) => text !== "" && !stranger.test(text));

const escape = onText([], (text, budget) => {
  budget.spend(text.length);
  return text.replace(/[&<>"']/g, (character) => ENTITIES[character] ?? character);
});

const lines = onText([], (text, budget) => {
  const parts = splitLines(text, budget);
  return parts.at(-1) === "" ? parts.slice(0, -1) : parts;
});

const filtersAndMethods: Builtins = {
  lower: onText([], (text) => text.toLowerCase()),
  upper: onText([], (text) => text.toUpperCase()),
  capitalize: onText([], capitalize),
  center: padding("both"),
  replace: onText(["old", "new", "count"], (text, budget, [old, replacement, count]) =>
    replaceText(text, textOf(old, budget), printedTextOf(replacement, budget), wholeNumberOf(count ?? -1), budget),
  ),
};

export const textFilters: Builtins = {
  ...filtersAndMethods,
  escape,
  e: escape,
  lines,
  trim: stripping("both"),
  format: onText(["*", "**"], (text, budget, args, keywords) =>
    formatPercent(text, keywords.length > 0 ? Object.fromEntries(keywords) : [...args], budget),
  ),
  title: onText([], (text, budget) => capitalizeEach(text, /[^\s\-({[<]+/g, budget)),
  split: onText(["sep", "maxsplit"], (text, budget, [separator, limit]) =>
    splitText(text, textOf(separator ?? " ", budget), wholeNumberOf(limit ?? -1), budget),
  ),
  wordcount: onText(
    [],
    (text, budget) => splitWords(text, -1, budget).filter((word) => /[\p{L}\p{N}_]/u.test(word)).length,
  ),
  indent: onText(["width", "first", "blank"], indent),
  truncate: onText(["length", "killwords", "end", "leeway"], shorten),
};

export const textMethods: Builtins = {
  ...filtersAndMethods,
  title: onText([], (text, budget) => capitalizeEach(text, /\p{L}+/gu, budget)),
  strip: stripping("both"),
  format: onText(["*", "**"], (text, budget, args, keywords) =>
    formatBraces(text, args, Object.fromEntries(keywords), budget),
  ),
  lstrip: stripping("start"),
  rstrip: stripping("end"),
  ljust: padding("end"),
  rjust: padding("start"),
  startswith: affixed("startsWith"),
  endswith: affixed("endsWith"),
  find: finding("indexOf"),
  rfind: finding("lastIndexOf"),
  splitlines: lines,
  isdigit: onlyOf(/\P{Nd}/u),
  isalpha: onlyOf(/\P{L}/u),
  isalnum: onlyOf(/[^\p{L}\p{N}]/u),
  isspace: onlyOf(/\S/),
  islower: onText([], (text) => text === text.toLowerCase() && text !== text.toUpperCase()),
  isupper: onText([], (text) => text === text.toUpperCase() && text !== text.toLowerCase()),
  join: onText(["items"], (text, budget, [items]) => joinItems(itemsOf(items, budget), text, budget)),
  count: onText(["sub"], (text, budget, [part]) => splitText(text, textOf(part, budget), -1, budget).length - 1),
  split: onText(["sep", "maxsplit"], split),
  rsplit: onText(["sep", "maxsplit"], (text, budget, [separator, limit]) => {
    const backwards = isAbsent(separator) ? separator : reverseText(separator, budget);
    const parts = split(reverseText(text, budget), budget, [backwards, limit]);
    return parts.map((part) => reverseText(part, budget)).reverse();
  }),
  removeprefix: onText(["prefix"], (text, budget, [affix]) => {
    const prefix = textOf(affix, budget);
    return text.startsWith(prefix) ? text.slice(prefix.length) : text;
  }),
  removesuffix: onText(["suffix"], (text, budget, [affix]) => {
    const suffix = textOf(affix, budget);
    return text.endsWith(suffix) ? text.slice(0, text.length - suffix.length) : text;
  }),
  zfill: onText(["width"], (text, budget, [width]) => {
    const sign = /^[+-]/.exec(text)?.[0] ?? "";
    return sign + pad(text.slice(sign.length), wholeNumberOf(width) - sign.length, "0", "start", budget);
  }),
};

export function reverseText(value: Value, budget: Budget): string {
  return joinTexts(itemsOf(textOf(value, budget), budget).toReversed(), "", budget);
}

function split(text: string, budget: Budget, [separator, limit]: readonly Value[]): string[] {
  const cuts = wholeNumberOf(limit ?? -1);
  return isAbsent(separator)
    ? splitWords(text, cuts, budget)
    : splitText(text, textOf(separator, budget), cuts, budget);
}

function capitalize(text: string): string {
  const [first = ""] = text;
  return first.toUpperCase() + text.slice(first.length).toLowerCase();
}

function capitalizeEach(text: string, word: RegExp, budget: Budget): string {
  budget.spend(2 * text.length);
  return text.replace(word, capitalize);
}

function indent(text: string, budget: Budget, [width, first, blank]: readonly Value[]): string {
  const margin = typeof width === "string" ? width : pad("", wholeNumberOf(width ?? 4), " ", "start", budget);
  const [indentsFirst, indentsBlank] = [isTruthy(first, budget), isTruthy(blank, budget)];
  const isIndented = (line: string, index: number): boolean =>
    index === 0 ? indentsFirst : line !== "" || indentsBlank;
  const indented = splitText(text, "\n", -1, budget).map((line, index) =>
    isIndented(line, index) ? margin + line : line,
  );
  return joinTexts(indented, "\n", budget);
}

function shorten(text: string, budget: Budget, [length, killWords, end, leeway]: readonly Value[]): string {
  const characters = charactersOf(text, budget);
  const limit = wholeNumberOf(length ?? 255);
  if (characters.length <= limit + wholeNumberOf(leeway ?? 5)) return text;
  const ending = textOf(end ?? "...", budget);
  const head = characters.slice(0, Math.max(0, limit - lengthOf(ending, budget)));
  const kept = typeof head === "string" ? head : head.join("");
  const space = isTruthy(killWords, budget) ? -1 : kept.lastIndexOf(" ");
  return (space < 0 ? kept : kept.slice(0, space)) + ending;
}
