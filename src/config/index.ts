import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import * as z from "zod";
import type { ApiSettings } from "../api/settings.js";
import { KeywardError, systemCause } from "../core/errors.js";
import { type Json, type JsonObject, isObject } from "../core/json.js";
import { type Finding, type Problem, ProblemsError, isError } from "../core/problems.js";
import type { Environment } from "../core/settings.js";
import { type Pausable, atOnce } from "../core/slices.js";
import { parseYaml } from "../core/yaml.js";
import type { ProviderType } from "../providers/provider.js";
import { impliedClients, withoutTokens } from "./clients.js";
import { settingsContext } from "./context.js";
import { crossCheck } from "./cross-check.js";
import { ownFiles } from "./own-files.js";
import { type Settings, configSchema } from "./schema.js";
import { type CheckedConfig, checkSettings, unpackChecked } from "./settings.js";
import { withVariables } from "./variables.js";

const DEFAULT_FILE = "keyward.yaml";
/** Room for 10,000 entries and 10,000 rules. */
const MAX_CONFIG_MIB = 8;

export interface ConfigOptions {
  /** The configuration file. Relative paths in the configuration start at its directory, or else at `cwd`. */
  readonly file?: string | undefined;
  readonly cwd?: string | undefined;
  readonly env?: Environment | undefined;
  /** Further types of provider that the configuration may name. */
  readonly providerTypes?: readonly ProviderType[] | undefined;
}

/** What `parseConfig` was given, as plain data. */
export interface ConfigSource extends Pick<ConfigOptions, "file" | "cwd"> {
  readonly input: string | object;
  readonly checked?: CheckedConfig | undefined;
}

export interface Config extends Omit<Settings, Exclude<keyof ApiSettings, "region">> {
  /** Absolute. Undefined when keyward runs on its defaults. */
  readonly file: string | undefined;
  readonly env: Environment;
  readonly api: ApiSettings;
  /** The clients as they were written, without their tokens. */
  readonly grants: Json;
  /** keyward's own files and directories, for the sandbox to hide. They need not exist. */
  readonly ownFiles: readonly string[];
  /** Settings that are valid but probably mistakes. */
  readonly warnings: readonly Problem[];
  /** Finds the line and column of a finding about the configuration. */
  place(finding: Finding): Problem;
  /** A function, so that printing a configuration shows no token that was written into it. */
  source(): ConfigSource;
}

/** Reads `file`, else `KEYWARD_CONFIG`, else `keyward.yaml` if there is one. Throws `invalid_config`. */
export function loadConfig(options: ConfigOptions = {}): Config {
  const { input, file } = findConfig(options);
  return parseConfig(input, { ...options, file });
}

/** What `loadConfig` would parse. */
export function findConfig(options: ConfigOptions): ConfigSource {
  const { cwd = process.cwd(), env = process.env } = options;
  const named = options.file ?? (env.KEYWARD_CONFIG || undefined);
  if (named === undefined && !existsSync(resolve(cwd, DEFAULT_FILE))) return { input: {}, cwd };
  const file = named ?? DEFAULT_FILE;
  return { input: readConfigFile(file, cwd), file, cwd };
}

/** The file that `loadConfig` would read. */
export function configFile({ file, env = process.env }: ConfigOptions): string {
  return file ?? (env.KEYWARD_CONFIG || DEFAULT_FILE);
}

/** Tells a configuration from a playbook: it has a key that only configurations have, and none that marks a playbook. */
export function isConfiguration(text: string, file: string): boolean {
  const keys = Object.keys(parseYaml(text, file, MAX_CONFIG_MIB).value ?? {});
  if (keys.some((key) => ["apiVersion", "kind", "metadata", "workflow"].includes(key))) return false;
  const { shape } = configSchema(settingsContext("/", {}, new Set()));
  return keys.some((key) => Object.hasOwn(shape, key)) || basename(file).startsWith("keyward.");
}

/** Takes YAML text, or the object that it would parse to. Throws a `ProblemsError` that holds every problem. */
export function parseConfig(input: string | object, options: ConfigOptions = {}): Config {
  return atOnce(configFrom({ ...options, input })).config;
}

/** With `checked`, it neither parses the text nor checks the settings against each other. */
export function* configFrom(options: ConfigSource & ConfigOptions): Pausable<{ config: Config; written: unknown }> {
  const { input, cwd = process.cwd(), env = process.env } = options;
  const earlier = options.checked && (yield* unpackChecked(options.checked));
  const file = options.file === undefined ? undefined : resolve(cwd, options.file);
  const parse = (): ParsedInput => readInput(input, options.file ?? "configuration", env, cwd);
  let parsed: ParsedInput | undefined;
  const written = earlier ? earlier.written : (parsed = parse()).written;
  const place = (finding: Finding): Problem => (parsed ??= parse()).place(finding);
  const named = new Set(file === undefined ? [] : [file]);
  const context = settingsContext(file === undefined ? cwd : dirname(file), env, named);

  const checked = yield* checkSettings(written, context, options.providerTypes);
  if (checked.findings) throw invalidConfig(checked.findings.map(place));
  const { listen, tls, behind_proxy, limits, clients, ...settings } = checked.value;
  const implied = impliedClients(checked.value, context);
  const api: ApiSettings = {
    listen,
    tls,
    behind_proxy,
    limits,
    clients: [...clients, ...implied.clients],
    region: settings.region,
    adminTokenFile: implied.adminTokenFile,
  };
  const findings = earlier ? [] : crossCheck(checked.value, api);
  if (findings.some(isError)) throw invalidConfig(findings.map(place));

  const writtenClients = (written as { clients?: JsonObject[] }).clients ?? [];
  const grants = [...writtenClients, ...implied.written].map(withoutTokens);
  const config: Config = {
    ...settings,
    file,
    env,
    api,
    grants,
    // Entries and rules are many, and hold no path.
    ownFiles: ownFiles({ ...checked.value, keychain: [], rules: [] }, named, env, cwd),
    warnings: earlier?.warnings ?? findings.map(place),
    source: () => ({ input, file: options.file, cwd, checked: options.checked }),
    place,
  };
  return { config, written };
}

/** The JSON Schema that editors complete a configuration from. */
export function configJsonSchema(): JsonObject {
  const schema = configSchema(settingsContext("/", {}, new Set())).meta({ title: "keyward configuration" });
  return z.toJSONSchema(schema, { target: "draft-7", io: "input", unrepresentable: "any" }) as JsonObject;
}

interface ParsedInput extends Pick<Config, "place"> {
  readonly written: unknown;
}

/** The settings as they were written, plus those from variables, and a function that locates a finding. */
function readInput(input: string | object, name: string, env: Environment, cwd: string): ParsedInput {
  const source = parseYaml(typeof input === "string" ? input : "", name, MAX_CONFIG_MIB);
  if (source.problems.length > 0) throw invalidConfig(source.problems);
  const value = typeof input === "string" ? (source.value ?? {}) : input;
  if (!isObject(value)) return { written: value, place: (finding) => source.place(finding) };
  // A key with nothing under it, as when every item is commented out, is as good as absent.
  const given = Object.entries<unknown>(value).filter(([, item]) => item !== null && item !== undefined);
  const { written, implied } = withVariables(Object.fromEntries(given), env, cwd);
  return {
    written,
    place(finding): Problem {
      const variable = implied.find(({ path }) => path.every((key, at) => key === finding.path[at]))?.variable;
      return variable ? { ...source.place(finding), file: `$${variable}`, line: 1, column: 1 } : source.place(finding);
    },
  };
}

function readConfigFile(file: string, cwd: string): string {
  try {
    return readFileSync(resolve(cwd, file), "utf8");
  } catch (error) {
    throw new KeywardError(
      "invalid_config",
      `The configuration file ${file} cannot be read (${systemCause(error)}).`,
      "Check --config or KEYWARD_CONFIG, or write one with `keyward init`.",
    );
  }
}

function invalidConfig(problems: readonly Problem[]): ProblemsError {
  return new ProblemsError(
    "invalid_config",
    problems.toSorted((a, b) => a.line - b.line || a.column - b.column),
  );
}
