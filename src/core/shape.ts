import * as z from "zod";
import { type ErrorCode, KeywardError } from "./errors.js";
import { VerbatimNumber, mapLeaves } from "./json.js";
import { type Finding, type Path, formatPath } from "./problems.js";
import { didYouMean } from "./suggest.js";

export type Checked<T> = { readonly value: T; readonly findings?: never } | { readonly findings: readonly Finding[] };

type Issue = z.core.$ZodIssue;

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a mapping",
  record: "a mapping",
  null: "empty",
};

/** A finished issue no longer knows its schema, so the allowed keys are saved while parsing. */
const knownKeysByUnknown = new WeakMap<readonly string[], string[]>();

/** Checks a value against a schema. Findings name keys and types, never a value: it may be a secret. */
export function checkShape<T>(schema: z.ZodType<T>, value: unknown, base: Path = []): Checked<T> {
  // Most schemas are used once in a process, so compiling them costs more than it saves.
  const parse = (input: unknown): z.ZodSafeParseResult<T> =>
    schema.safeParse(input, { error: reword, reportInput: true, jitless: true });
  let result = parse(value);
  if (result.success) return { value: result.data };
  // Where the schema refuses a number such as `1.10`, it is offered the digits as text, and then the plain number.
  const refused = refusedNumbers(result.error.issues, value, []);
  if (refused.size > 0)
    result = parse(replaceNumbers(value, (number) => (refused.has(number) ? number.digits : number)));
  if (refused.size > 0 && result.error) {
    const notText = refusedNumbers(result.error.issues, value, []);
    const asAccepted = (number: VerbatimNumber): unknown =>
      notText.has(number) ? Number(number.digits) : refused.has(number) ? number.digits : number;
    result = parse(replaceNumbers(value, asAccepted));
  }
  return result.success ? { value: result.data } : { findings: result.error.issues.flatMap((i) => describe(i, base)) };
}

/** Like `checkShape`, but throws the first finding under `code`. */
export function parseShape<T>(schema: z.ZodType<T>, value: unknown, code: ErrorCode, base: Path = []): T {
  const checked = checkShape(schema, value, base);
  if (!checked.findings) return checked.value;
  throw new KeywardError(code, checked.findings[0]?.message ?? "The value is invalid.", checked.findings[0]?.hint);
}

/** The verbatim numbers of `root` that stand where the issues point. */
function refusedNumbers(issues: readonly Issue[], root: unknown, base: Path): Set<VerbatimNumber> {
  const found = issues.flatMap((issue) => {
    const path = [...base, ...(issue.path as Path)];
    const value = path.reduce((parent, key) => (parent as Record<string, unknown> | null | undefined)?.[key], root);
    if (value instanceof VerbatimNumber) return [value];
    return issue.code === "invalid_union" ? [...refusedNumbers(issue.errors.flat(), root, path)] : [];
  });
  return new Set(found);
}

function replaceNumbers(value: unknown, change: (number: VerbatimNumber) => unknown): unknown {
  return mapLeaves(value, (leaf) => (leaf instanceof VerbatimNumber ? change(leaf) : leaf));
}

function reword(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "unrecognized_keys":
      if (issue.inst instanceof z.ZodObject) knownKeysByUnknown.set(issue.keys, Object.keys(issue.inst.shape));
      return undefined;
    case "invalid_type":
      return `must be ${typeName(issue.expected)}`;
    case "invalid_value":
      return `must be ${either(issue.values.map((value) => `\`${String(value)}\``))}`;
    case "too_small":
      return issue.origin !== "number" && issue.minimum === 1
        ? "must not be empty"
        : `must be ${issue.inclusive ? "at least" : "more than"} ${amount(issue.minimum, issue.origin)}`;
    case "too_big":
      return `must be ${issue.inclusive ? "at most" : "less than"} ${amount(issue.maximum, issue.origin)}`;
    case "invalid_format":
      return `must be a valid ${issue.format}`;
    default:
      return "is not in a form that keyward knows";
  }
}

function describe(issue: Issue, base: Path): Finding[] {
  const path = [...base, ...(issue.path as Path)];
  const subject = path.length === 0 ? "The top level" : `\`${formatPath(path)}\``;
  if (issue.code === "unrecognized_keys") {
    const known = knownKeysByUnknown.get(issue.keys) ?? [];
    return issue.keys.map((key) => ({
      path: [...path, key],
      atKey: true,
      message: `Unknown key \`${formatPath([...path, key])}\`.`,
      hint: didYouMean(key, known) ?? `Remove it. The keys here are: ${known.join(", ") || "none"}.`,
    }));
  }
  if (issue.input === undefined && issue.code !== "custom") {
    return [{ path, message: `${subject} is missing.`, hint: `Add \`${String(path.at(-1) ?? "a value")}\`.` }];
  }
  if (issue.code === "invalid_key") {
    return issue.issues.flatMap((inner) => describe(inner, path)).map((finding) => ({ ...finding, atKey: true }));
  }
  if (issue.code === "invalid_union" && issue.errors.length > 0) {
    // The branch that took the value's type and has the fewest complaints is the one that was meant.
    const meant = issue.errors.filter((branch) => !wrongType(branch)).sort((a, b) => a.length - b.length)[0];
    if (meant) return meant.flatMap((inner) => describe(inner, path));
    const types = new Set(issue.errors.map((branch) => typeName(wrongType(branch) ?? "")));
    return [{ path, message: `${subject} must be ${either([...types])}.`, hint: hintFor(issue) }];
  }
  return [{ path, message: `${subject} ${issue.message}.`, hint: hintFor(issue) }];
}

/** A refinement gives its own remedy as `params: { hint }`. */
function hintFor(issue: Issue): string {
  if (issue.code === "custom" && typeof issue.params?.hint === "string") return issue.params.hint;
  if (issue.code === "invalid_value" && typeof issue.input === "string") {
    return didYouMean(issue.input, issue.values.map(String)) ?? "Use one of those.";
  }
  const wantsText =
    issue.code === "invalid_union"
      ? issue.errors.some((branch) => wrongType(branch) === "string")
      : issue.code === "invalid_type" && issue.expected === "string";
  return wantsText && issue.input !== null && !Array.isArray(issue.input) ? "Put it in quotes." : "Correct the value.";
}

function wrongType([first]: readonly Issue[]): string | undefined {
  return first?.code === "invalid_type" && first.path.length === 0 ? first.expected : undefined;
}

function typeName(type: string): string {
  return TYPE_NAMES[type] ?? type;
}

function amount(bound: number | bigint, origin: string): string {
  return `${bound}${origin === "string" ? " characters long" : origin === "array" ? " items long" : ""}`;
}

function either(choices: readonly string[]): string {
  return choices.length > 1 ? `${choices.slice(0, -1).join(", ")} or ${String(choices.at(-1))}` : choices.join("");
}
