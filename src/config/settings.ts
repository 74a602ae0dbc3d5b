import { type JsonObject, MAX_STORED_DEPTH, isObject, parseVerbatim, stringifyJson } from "../core/json.js";
import type { Problem } from "../core/problems.js";
import type { SettingsContext } from "../core/settings.js";
import { type Checked, checkShape } from "../core/shape.js";
import { type Pausable, mapPausing } from "../core/slices.js";
import { configuredEntry } from "../keychain/settings.js";
import type { ProviderType } from "../providers/provider.js";
import { ruleSchema } from "../residency/settings.js";
import { type Settings, configSchema } from "./schema.js";

/**
 * The slow part of reading a configuration, which another thread can do. It is JSON, with a text for each item of
 * the long lists, since texts pass between threads quickly and can be parsed a few at a time.
 */
export interface CheckedConfig extends Readonly<Record<"keychain" | "rules" | "warnings", readonly string[]>> {
  readonly others: string;
}

export function packChecked(written: unknown, warnings: readonly Problem[]): CheckedConfig {
  const { keychain = [], rules = [], ...others } = written as JsonObject & Partial<Record<string, unknown[]>>;
  const texts = (items: readonly unknown[]): string[] => items.map((item) => stringifyJson(item));
  return { keychain: texts(keychain), rules: texts(rules), warnings: texts(warnings), others: stringifyJson(others) };
}

export function* unpackChecked(checked: CheckedConfig): Pausable<{ written: unknown; warnings: Problem[] }> {
  const parse = (text: string): unknown => parseVerbatim(text, MAX_STORED_DEPTH);
  const keychain = yield* mapPausing(checked.keychain, parse);
  const rules = yield* mapPausing(checked.rules, parse);
  const warnings = (yield* mapPausing(checked.warnings, parse)) as Problem[];
  return { written: { ...(parse(checked.others) as JsonObject), keychain, rules }, warnings };
}

/** Checks what was written against `configSchema`, with entries and rules one at a time. */
export function* checkSettings(
  written: unknown,
  context: SettingsContext,
  providerTypes: readonly ProviderType[] | undefined,
): Pausable<Checked<Settings>> {
  const others = isObject(written) ? { ...written } : written;
  const takeList = (key: string): unknown[] => {
    if (!isObject(others) || !Array.isArray(others[key])) return [];
    const items = others[key];
    others[key] = [];
    return items;
  };
  const entry = configuredEntry(context);
  const keychain = yield* mapPausing(takeList("keychain"), (item, at) => checkShape(entry, item, ["keychain", at]));
  const rules = yield* mapPausing(takeList("rules"), (item, at) => checkShape(ruleSchema, item, ["rules", at]));
  const checked = checkShape(configSchema(context, providerTypes), others);
  const findings = [checked, ...keychain, ...rules].flatMap((each) => each.findings ?? []);
  if (checked.findings || findings.length > 0) return { findings };
  return { value: { ...checked.value, keychain: valuesOf(keychain), rules: valuesOf(rules) } };
}

function valuesOf<T>(items: readonly Checked<T>[]): T[] {
  return items.flatMap((item) => (item.findings ? [] : [item.value]));
}
