import * as z from "zod";
import { type Json, type JsonObject, VerbatimNumber, stringifyJson } from "../../core/json.js";
import { missingPackages } from "../../core/optional.js";
import type { Finding } from "../../core/problems.js";
import { duration } from "../../core/settings.js";
import { checkShape } from "../../core/shape.js";
import { isTemplate } from "../../template/index.js";
import { type ToolError, configError, toolError } from "./errors.js";

/** Checks a call's fields. One that is null, as a template that found nothing gives, counts as absent. */
export function parseFields<T>(schema: z.ZodType<T>, fields: JsonObject): T {
  const checked = checkShape(schema, Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null)));
  if (!checked.findings) return checked.value;
  throw configError(checked.findings[0]?.message ?? "The fields are invalid.", checked.findings[0]?.hint ?? "");
}

/** For `Tool.check`: a finding unless one of these spellings of a field is there. */
export function needsOneOf(fields: JsonObject, names: readonly [string, ...string[]]): Finding[] {
  if (names.some((name) => (fields[name] ?? null) !== null)) return [];
  return [{ path: [], message: `This tool has no \`${names[0]}\`.`, hint: `Add one of: ${names.join(", ")}.` }];
}

/** For `Tool.check`: a finding if two of these are there, as only one would be used. `pending` ones may yet be null. */
export function takesOneOf(
  fields: Partial<JsonObject>,
  names: readonly string[],
  pending: (value: Json) => boolean = isUnrendered,
): Finding[] {
  const [first, second] = names.filter((name) => (fields[name] ?? null) !== null && !pending(fields[name] ?? null));
  if (second === undefined) return [];
  return [
    {
      path: [second],
      message: `\`${first}\` and \`${second}\` cannot go together.`,
      hint: "Only one is used. Remove the other.",
    },
  ];
}

/** The same as an error, for rendered fields. */
export function refuseSeveral(fields: Partial<JsonObject>, names: readonly string[]): void {
  refuseFirst(takesOneOf(fields, names, () => false));
}

/** For `Tool.check`: a finding unless these optional packages are installed. */
export function needsPackages(purpose: string, packages: readonly string[]): Finding[] {
  const absent = missingPackages(purpose, packages);
  return absent ? [{ path: [], message: absent.message, hint: absent.hint }] : [];
}

/** The same finding as an error, for a call that `check` could not judge. */
export function requirePackages(purpose: string, packages: readonly string[]): void {
  const [absent] = needsPackages(purpose, packages);
  if (absent) throw toolError("schema", "UNAVAILABLE", absent.message, absent.hint);
}

/** Throws the first of the findings about rendered fields. */
export function refuseFirst([finding]: readonly Finding[]): void {
  if (finding) throw refusal(finding);
}

export function refusal({ message, hint }: Finding): ToolError {
  return configError(message, hint);
}

/** A template can be judged only once it is rendered. */
export function isUnrendered(value: Json | undefined): boolean {
  return typeof value === "string" && isTemplate(value);
}

/** A string as it is, and anything else as JSON. */
export function asText(value: Json): string {
  return typeof value === "string" ? value : stringifyJson(value);
}

export const anyJson = z.custom<Json>((value) => value !== undefined);

export const jsonObject = z.record(z.string(), anyJson);

/** Text, which a template may have yielded as a number. */
export const text = z.union([z.string(), z.number(), z.bigint(), z.instanceof(VerbatimNumber)]).transform(String);

/** A boolean, which a template or `--set` may have yielded as text. */
export const flag = z.union([z.boolean(), z.stringbool()]);

export const positiveInteger = z.union([z.number(), z.string().transform(Number)]).pipe(z.int().min(1));

/** To be spread into a tool's schema, and read with `timeoutOf`. */
export const timeoutFields = { timeout: duration.optional(), timeout_seconds: duration.optional() };

/** In milliseconds. */
export function timeoutOf(fields: { timeout?: number; timeout_seconds?: number }, fallback: number): number {
  return fields.timeout_seconds ?? fields.timeout ?? fallback;
}

export const TIMEOUT_FIELDS = Object.keys(timeoutFields);

/** For `Tool.fields`: a field and the dotted names of the fields under it. */
export function nested(parent: string, names: readonly string[]): string[] {
  return [parent, ...names.map((name) => `${parent}.${name}`)];
}
