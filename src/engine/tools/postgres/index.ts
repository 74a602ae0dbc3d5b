import { sqlTool } from "../sql/fields.js";
import type { Tool } from "../tool.js";

export const POSTGRES_CONNECTION_FIELDS = [
  ...["host", "port", "user", "username", "password", "database", "dbname", "schema"],
  ...["db_host", "db_port", "db_user", "db_password", "db_name"],
  ...["connection_string", "connection", "dsn", "db_conn_string"],
  ...["sslmode", "ssl", "ssl_ca", "ssl_cert", "ssl_key", "sslrootcert", "sslcert", "sslkey", "channel_binding"],
  ...["options", "application_name", "connect_timeout", "target_session_attrs"],
];

export const postgres: Tool = {
  ...sqlTool,
  kind: "postgres",
  fields: [...sqlTool.fields, ...POSTGRES_CONNECTION_FIELDS, "as_objects", "pool"],
  run: async (call) => (await import("./run.js")).runPostgres(call),
};
