import type { JsonObject } from "../../../core/json.js";
import type { Finding } from "../../../core/problems.js";
import { TIMEOUT_FIELDS, needsOneOf, takesOneOf } from "../fields.js";
import { checkScript } from "../scripts/index.js";
import { SCRIPT_AUTH_PATH, SCRIPT_FIELDS } from "../scripts/source.js";
import type { Tool } from "../tool.js";

export const SQL_FIELDS = ["command", "query", "commands", "queries", "cmd", "cmds"] as const;
export const ENCODED_SQL_FIELDS = ["command_b64", "commands_b64", "query_b64"] as const;

/** What every kind that runs SQL declares. */
export const sqlTool = {
  fields: [...SQL_FIELDS, ...ENCODED_SQL_FIELDS, ...SCRIPT_FIELDS, "params", ...TIMEOUT_FIELDS],
  verbatim: ["params.*"],
  programs: Object.fromEntries([...SQL_FIELDS, ...ENCODED_SQL_FIELDS, "script"].map((name) => [name, "sql" as const])),
  authPaths: [SCRIPT_AUTH_PATH],
  check: (fields: JsonObject): Finding[] => [
    ...needsOneOf(fields, [...SQL_FIELDS, "script", ...ENCODED_SQL_FIELDS]),
    ...takesOneOf(fields, [...SQL_FIELDS, ...ENCODED_SQL_FIELDS]),
    ...checkScript(fields),
  ],
} satisfies Partial<Tool>;
