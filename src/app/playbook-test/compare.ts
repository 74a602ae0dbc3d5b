import { type Json, VerbatimNumber, isObject, own, stringifyJson } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import { didYouMean } from "../../core/suggest.js";
import { clip, counted } from "../../core/text.js";

const LONGEST_SHOWN = 300;

/** One way in which a run was not as expected. */
export interface Difference {
  /** Within the case. */
  readonly path: Path;
  readonly expected: string;
  readonly actual: string;
}

/**
 * A mapping needs only the keys that are expected, a list needs all its items in order, and `{contains: TEXT}` stands
 * for any text that holds that one.
 */
export function differences(expected: Json, actual: Json | undefined, path: Path = []): Difference[] {
  const mismatch = (wanted: string = show(expected)): Difference[] => [
    { path, expected: wanted, actual: show(actual) },
  ];
  if (isObject(expected)) {
    const { contains, ...rest } = expected;
    if (typeof contains === "string" && Object.keys(rest).length === 0 && !isObject(actual))
      return typeof actual === "string" && actual.includes(contains) ? [] : mismatch(`text with ${show(contains)}`);
    if (!isObject(actual)) return mismatch();
    return Object.entries(expected).flatMap(([key, value]) => {
      if (Object.hasOwn(actual, key)) return differences(value, own(actual, key), [...path, key]);
      const keys = Object.keys(actual);
      const there =
        didYouMean(key, keys) ??
        `There ${keys.length > 0 ? `are: ${clip(keys.join(", "), LONGEST_SHOWN)}` : "is none"}.`;
      return [{ path: [...path, key], expected: show(value), actual: `nothing of that name. ${there}` }];
    });
  }
  if (Array.isArray(expected)) {
    if (!Array.isArray(actual)) return mismatch();
    if (actual.length === expected.length)
      return expected.flatMap((item, index) => differences(item, actual[index], [...path, index]));
    const listed = (items: Json[]): string => `${counted(items.length, "item")}: ${show(items)}`;
    return [{ path, expected: listed(expected), actual: listed(actual) }];
  }
  if (expected === actual || (numberIn(expected) ?? NaN) === numberIn(actual)) return [];
  if (typeof expected === "string" && typeof actual === "string" && `${expected}${actual}`.includes("\n"))
    return [firstDifferentLine(expected, actual, path)];
  return mismatch();
}

export function matches(expected: Json, actual: Json): boolean {
  return differences(expected, actual).length === 0;
}

/** Pairs the items off in any order, since parallel tasks have none. */
export function differencesInAnyOrder(expected: readonly Json[], actual: readonly Json[], path: Path): Difference[] {
  const candidates = expected.map((item) => [...actual.keys()].filter((at) => matches(item, actual[at] ?? null)));
  const takenBy = new Map<number, number>();
  // A loose expectation gives its item up to a stricter one, if it can take another.
  const pair = (index: number, tried: Set<number>): boolean => {
    const mine = candidates[index] ?? [];
    const found =
      mine.find((at) => !takenBy.has(at)) ??
      mine.find((at) => !tried.has(at) && pair(takenBy.get(at) ?? index, tried.add(at)));
    if (found !== undefined) takenBy.set(found, index);
    return found !== undefined;
  };
  const unmet = [...expected.entries()].filter(([index]) => !pair(index, new Set()));
  const left = new Set([...actual.entries()].filter(([at]) => !takenBy.has(at)));
  const found = unmet.flatMap(([index, item]) => {
    const compared = [...left].map((entry) => ({ entry, found: differences(item, entry[1], [...path, index]) }));
    const [nearest] = compared.sort((a, b) => a.found.length - b.found.length);
    if (nearest) left.delete(nearest.entry);
    return nearest?.found ?? [{ path: [...path, index], expected: show(item), actual: "none like it" }];
  });
  const [extra] = left;
  if (!extra) return found;
  const more = `${actual.length}, among them ${show(extra[1])}`;
  return [...found, { path, expected: `${expected.length} in all`, actual: more }];
}

function firstDifferentLine(expected: string, actual: string, path: Path): Difference {
  const [wanted = [], got = []] = [expected, actual].map((text) => text.split(/(?<=\n)/));
  const differing = wanted.findIndex((line, index) => line !== got[index]);
  const index = differing === -1 ? wanted.length : differing;
  const lineOf = (lines: string[]): string =>
    `line ${index + 1}: ${lines[index] === undefined ? "the end of the text" : show(lines[index])}`;
  return { path, expected: lineOf(wanted), actual: lineOf(got) };
}

/** One spelling for each value, with every digit: `1.50`, `1.5` and `15e-1` agree. */
function numberIn(value: Json | undefined): string | undefined {
  if (typeof value !== "number" && typeof value !== "bigint" && !(value instanceof VerbatimNumber)) return undefined;
  const [, sign = "", whole = "", fraction = "", exponent = "0"] =
    /^(-?)\+?(\d*)\.?(\d*)(?:e(.+))?$/i.exec(stringifyJson(value)) ?? [];
  const digits = (whole + fraction).replace(/^0+/, "");
  const significant = digits.replace(/0+$/, "");
  const scale = Number(exponent) - fraction.length + digits.length - significant.length;
  return significant === "" ? "0" : `${sign}${significant}e${scale}`;
}

export function show(value: Json | undefined): string {
  return value === undefined ? "nothing" : clip(stringifyJson(value), LONGEST_SHOWN);
}
