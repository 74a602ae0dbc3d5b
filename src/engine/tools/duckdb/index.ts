import type { JsonObject } from "../../../core/json.js";
import type { Finding } from "../../../core/problems.js";
import { needsOneOf, needsPackages } from "../fields.js";
import { SQL_FIELDS, sqlTool } from "../sql/fields.js";
import { splitStatements } from "../sql/split.js";
import type { Tool } from "../tool.js";
import { DUCKDB_PACKAGE, extensionIn, missingExtension } from "./extensions.js";

const FIELDS = [
  ...sqlTool.fields,
  ...["database", "db_path", "as_objects", "auto_secrets", "gcs_credential", "threads", "memory_limit"],
];

/** SQL here can read files and, with extensions, reach the network, so it counts as the playbook's own code. */
export function duckdb(extensionDirectory: string | undefined): Tool {
  return {
    ...sqlTool,
    kind: "duckdb",
    fields: FIELDS,
    freeCode: true,
    sandboxed: true,
    authPaths: [...sqlTool.authPaths, ["gcs_credential"]],
    check: (fields) => check(fields, extensionDirectory, []),
    run: async (call) => (await import("./run.js")).runDuckdb(call),
  };
}

export function ducklake(extensionDirectory: string | undefined): Tool {
  return {
    ...duckdb(extensionDirectory),
    kind: "ducklake",
    fields: [...FIELDS, "catalog_name", "catalog_connection", "data_path", "create_catalog", "use_catalog"],
    check: (fields) => [...needsOneOf(fields, ["catalog_name"]), ...check(fields, extensionDirectory, ["ducklake"])],
    run: async (call) => (await import("./ducklake.js")).runDucklake(call),
  };
}

/** A missing extension is a warning, since the playbook may be checked on one machine and run on another. */
function check(fields: JsonObject, directory: string | undefined, implied: readonly string[]): Finding[] {
  const texts = SQL_FIELDS.flatMap((name) => fields[name] ?? []).filter((text) => typeof text === "string");
  const named = texts.flatMap((sql) => splitStatements(sql)).flatMap((statement) => extensionIn(statement) ?? []);
  const warnings = [...new Set([...implied, ...named])]
    .filter((name) => !name.includes("{"))
    .flatMap((name) => missingExtension(name, directory) ?? []);
  return [
    ...sqlTool.check(fields),
    ...needsPackages("DuckDB", [DUCKDB_PACKAGE]),
    ...warnings.map((warning): Finding => ({ ...warning, path: [], severity: "warning" })),
  ];
}
