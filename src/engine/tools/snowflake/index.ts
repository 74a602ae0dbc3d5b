import { sqlTool } from "../sql/fields.js";
import type { Tool } from "../tool.js";

export const SNOWFLAKE_CONNECTION_FIELDS = [
  ...["account", "user", "username", "password", "private_key", "private_key_passphrase"],
  ...["token", "access_token", "authenticator", "warehouse", "database", "schema", "role", "query_tag", "timezone"],
].flatMap((name) => [name, `sf_${name}`]);

export const snowflake: Tool = {
  ...sqlTool,
  kind: "snowflake",
  fields: [...sqlTool.fields, ...SNOWFLAKE_CONNECTION_FIELDS],
  run: async (call) => (await import("./run.js")).runSnowflake(call),
};
