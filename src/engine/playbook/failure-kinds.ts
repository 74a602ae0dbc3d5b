/** What rules read as `output.error.kind`, and `retry_on` lists. */
export const FAILURE_KINDS = [
  "rate_limit",
  "server_error",
  "connection",
  "timeout",
  "db_connection",
  "db_deadlock",
  "db_timeout",
  "auth",
  "not_found",
  "client_error",
  "db_constraint",
  "parse",
  "schema",
  "unknown",
] as const;
