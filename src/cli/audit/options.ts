import { existsSync } from "node:fs";
import { type Command, Option } from "commander";
import { readCheckpoints } from "../../audit/checkpoint.js";
import type { Trust } from "../../audit/evidence/verify-export.js";
import { type AuditFilter, filterSchema } from "../../audit/filter.js";
import { KeywardError } from "../../core/errors.js";
import { parseShape } from "../../core/shape.js";
import { sqliteFile } from "../../store/index.js";
import { listOption } from "../command.js";
import { configOf } from "../open.js";

export const OPERATOR = "operator";

const placeholders = {
  since: "time",
  until: "time",
  outcome: "list",
  operation: "list",
  entry: "glob",
  client: "glob",
  region: "glob",
  home_region: "glob",
  client_region: "glob",
  execution: "id",
  request: "id",
  ref: "glob",
  secret_version: "version",
  crossing: "true",
  group: "id",
} as const satisfies Record<keyof AuditFilter, string>;

const filterKeys = Object.keys(placeholders) as (keyof AuditFilter)[];

export function withFilterOptions(command: Command, keys: readonly (keyof AuditFilter)[] = filterKeys): Command {
  for (const key of keys) {
    const description = (filterSchema.shape[key].description ?? "").replace(/^./, (first) => first.toLowerCase());
    const option = new Option(`${flagOf(key)} <${placeholders[key]}>`, description.replace(/\.$/, ""));
    if (placeholders[key] === "list")
      option.argParser((value, earlier?: string) => (earlier ? `${earlier},${value}` : value));
    command.addOption(option);
  }
  return command;
}

export function filterOf(command: Command): AuditFilter {
  const given = filterKeys.flatMap((key) => {
    const value: unknown = command.getOptionValue(new Option(flagOf(key)).attributeName());
    return value === undefined ? [] : [[key, value] as const];
  });
  return parseShape(filterSchema, Object.fromEntries(given), "invalid_request");
}

function flagOf(key: keyof AuditFilter): string {
  return `--${key.replace("_", "-")}`;
}

export function checkpointsOption(): Option {
  return listOption("--checkpoints <file>", "checkpoints that were kept outside the store (repeatable)");
}

export async function checkpointsIn(files: readonly string[] = []): Promise<Trust["checkpoints"]> {
  const lists = await Promise.all(files.map(readCheckpoints));
  const empty = files.find((_, index) => lists[index]?.length === 0);
  if (empty === undefined) return lists.flat();
  throw new KeywardError(
    "invalid_request",
    `${empty} holds no checkpoint.`,
    "Name a copy of `audit.checkpoints.copy_to`.",
  );
}

/** Opening a store that is not there makes an empty one, and an empty log would pass every check. */
export function requireStore(command: Command): void {
  const { store, data } = configOf(command);
  if (!store.postgres) requireSqliteStore(data);
}

export function hasStore(command: Command): boolean {
  const { store, data } = configOf(command);
  return store.postgres !== undefined || existsSync(sqliteFile(data));
}

export function requireSqliteStore(directory: string): void {
  if (existsSync(sqliteFile(directory))) return;
  throw new KeywardError("not_found", `There is no store in ${directory}.`, "Name the configuration with --config.");
}
