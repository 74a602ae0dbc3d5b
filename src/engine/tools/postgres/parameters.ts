import type { Credential } from "../../../core/credential.js";
import { didYouMean } from "../../../core/suggest.js";
import { credentialText, keysOf, singleText } from "../credentials.js";
import { type ToolError, configError } from "../errors.js";
import {
  type WrittenParameter,
  isConnectionString,
  isPostgresUrl,
  parseConnectionString,
} from "./connection-string.js";

/** The connection parameters that keyward applies, each with the names that it may be given under. */
const NAMES = {
  host: ["host", "db_host", "hostname", "server"],
  port: ["port", "db_port"],
  user: ["user", "db_user", "username", "user_id", "uid"],
  password: ["password", "db_password", "pwd"],
  database: ["dbname", "db_name", "database"],
  sslmode: ["sslmode"],
  ssl: ["ssl", "tls", "requiressl"],
  ca: ["ssl_ca", "sslrootcert"],
  cert: ["ssl_cert"],
  key: ["ssl_key"],
  passphrase: ["sslpassword"],
  channelBinding: ["channel_binding"],
  options: ["options"],
  searchPath: ["search_path", "currentSchema", "schema", "db_schema"],
  applicationName: ["application_name"],
  fallbackApplicationName: ["fallback_application_name"],
  connectTimeout: ["connect_timeout", "loginTimeout"],
  keepalivesIdle: ["keepalives_idle"],
  sessionKind: ["target_session_attrs"],
} as const;

export type ConnectionParameters = Partial<Record<keyof typeof NAMES, string>>;

/** Parameters that keyward cannot change, with the values that describe what it does anyway. */
const FIXED = new Map<string, RegExp | undefined>([
  ["clientencoding", /^(utf-?8|unicode|auto)$/i],
  ["gssencmode", /^(disable|prefer)$/],
  ["keepalives", /^1$/],
  ["tcpkeepalive", /^true$/i],
  ["pooling", /^true$/i],
  ["sslsni", /^1$/],
  ["sslcompression", /^0$/],
  ["sslnegotiation", /^postgres$/],
  ["sslminprotocolversion", /^TLSv1(\.[12])?$/i],
  ["readonly", /^false$/i],
  ...["hostaddr", "passfile", "requireauth", "requirepeer", "replication", "sslcrl", "sslcrldir", "sslcertmode"]
    .concat("sslmaxprotocolversion", "keepalivesinterval", "keepalivescount", "tcpusertimeout", "statementtimeout")
    .map((name) => [name, undefined] as const),
]);

const BY_NAME = new Map(
  Object.entries(NAMES).flatMap(([parameter, names]) =>
    names.map((name) => [normalized(name), parameter as keyof typeof NAMES] as const),
  ),
);
const STRING_NAMES = ["connectionstring", "dsn", "dbconnstring", "connection"];
/** These are a connection string only if they hold a PostgreSQL URL. */
const URL_NAMES = ["url", "uri", "databaseurl", "jdbcurl"];

/** What a credential says, whether by keys, as a connection string or as a bare password. */
export function credentialParts(credential: Credential): ConnectionParameters {
  const single = singleText(credential);
  if (single !== undefined) return isConnectionString(single) ? fromString(single) : { password: single };
  return fromKeys(Object.keys(keysOf(credential)).map((name) => [name, credentialText(credential, name) ?? ""]));
}

/** Reads a credential's keys or a tool's fields. Those that are no connection parameter, such as `engine`, are skipped. */
export function fromKeys(entries: readonly (readonly [name: string, value: string])[]): ConnectionParameters {
  const parameters: ConnectionParameters = {};
  for (const [name, value] of entries.filter(([, value]) => value !== "")) {
    const key = normalized(name);
    const isString = STRING_NAMES.includes(key) || (URL_NAMES.includes(key) && isPostgresUrl(value));
    if (!isString && !BY_NAME.has(key) && !FIXED.has(key)) continue;
    const added = isString ? fromString(value) : fromParameter({ name, value, isSafeToName: true });
    for (const parameter of Object.keys(added) as (keyof typeof NAMES)[]) {
      if ((parameters[parameter] ??= added[parameter]) === added[parameter]) continue;
      throw configError(`\`${NAMES[parameter][0]}\` is given twice, with different values.`, "Keep one of them.");
    }
  }
  return parameters;
}

/** As in libpq, the later of two values wins. */
function fromString(text: string): ConnectionParameters {
  const given = parseConnectionString(text).filter(({ value }) => value !== "");
  return given.reduce<ConnectionParameters>((all, parameter) => ({ ...all, ...fromParameter(parameter) }), {});
}

function fromParameter(parameter: WrittenParameter): ConnectionParameters {
  const name = normalized(parameter.name);
  const known = BY_NAME.get(name);
  if (known) return { [known]: parameter.value };
  if (FIXED.get(name)?.test(parameter.value)) return {};
  throw notApplied(parameter);
}

function notApplied({ name, isSafeToName }: WrittenParameter): ToolError {
  if (!isSafeToName && !FIXED.has(normalized(name))) {
    const message = "keyward cannot apply the connection parameter that follows the password.";
    return configError(message, "Remove it, or put the password in quotes if this is part of it.");
  }
  return configError(
    `keyward cannot apply the connection parameter \`${name}\`.`,
    didYouMean(name, Object.values(NAMES).flat()) ??
      "Remove it. A server setting can go in `options`, as `-c name=value`. See docs/tools/postgres.md.",
  );
}

function normalized(name: string): string {
  return name.replace(/[_ -]/g, "").toLowerCase();
}
