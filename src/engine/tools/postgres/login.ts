import { unescape } from "node:querystring";
import type { Credential } from "../../../core/credential.js";
import { KeywardError } from "../../../core/errors.js";
import type { JsonObject } from "../../../core/json.js";
import { bareHost } from "../../../egress/guard.js";
import { credentialText, singleText } from "../credentials.js";
import { configError } from "../errors.js";
import { asText } from "../fields.js";
import type { ToolCall } from "../tool.js";

const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] as const;

/** All that is needed to connect. Nothing is left for pg to take from keyward's environment or home directory. */
export interface PostgresLogin {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly password: string;
  readonly database: string;
  readonly sslmode: (typeof SSL_MODES)[number];
  /** PEM text, never a path. */
  readonly tls: { readonly ca?: string; readonly cert?: string; readonly key?: string };
}

const SPELLINGS = {
  host: ["db_host", "host"],
  port: ["db_port", "port"],
  user: ["db_user", "user", "username"],
  password: ["db_password", "password"],
  database: ["db_name", "database", "dbname"],
  sslmode: ["sslmode"],
  ca: ["ssl_ca", "sslrootcert"],
  cert: ["ssl_cert", "sslcert"],
  key: ["ssl_key", "sslkey"],
} as const;

type Parts = Partial<Record<keyof typeof SPELLINGS, string>>;
type Read = (...names: readonly string[]) => string | undefined;

const DSN_SPELLINGS = ["connection_string", "dsn", "db_conn_string", "connection"];
const DEFAULT_PORT = "5432";

/**
 * Joins a tool's connection fields with its credential, which is `[local name, credential]`,
 * and has the result admitted. The playbook may choose the user and database, and not the credential's server.
 */
export async function postgresLogin(
  call: Pick<ToolCall, "admit" | "conceal">,
  fields: JsonObject,
  named: readonly [string, Credential] | undefined,
): Promise<PostgresLogin> {
  const written = partsOf((...names) => names.map((name) => textOf(fields, name)).find((value) => value !== undefined));
  const own = named ? credentialParts(named[1]) : {};
  if (named) checkOwnServer(named[1].name, own, written);
  if (!named && written.host === undefined) {
    throw configError("The tool names no database server.", "Add `auth` with the name of a credential, or `host`.");
  }
  const parts = { ...own, ...written, ...defined({ sslmode: own.sslmode, ca: own.ca }) };
  for (const password of [own.password, written.password]) if (password) call.conceal(password);

  const dialled = await call.admit(serverUrl(parts), named ? [named[0]] : []);
  return {
    host: bareHost(dialled.hostname),
    port: Number(dialled.port || DEFAULT_PORT),
    user: parts.user ?? "postgres",
    password: parts.password ?? "",
    database: parts.database ?? "postgres",
    sslmode: sslModeOf(parts),
    tls: { ca: parts.ca, cert: parts.cert, key: parts.key },
  };
}

function textOf(fields: JsonObject, name: string): string | undefined {
  const value = fields[name] ?? "";
  return value === "" ? undefined : asText(value);
}

/** What a credential says, whether by keys, as a connection string or as a bare password. */
export function credentialParts(credential: Credential): Parts {
  const single = singleText(credential);
  if (single === undefined) return partsOf((...names) => credentialText(credential, ...names));
  return /^\s*(postgres(ql)?:\/\/|host\s*=)/.test(single) ? parseDsn(single) : { password: single };
}

function partsOf(read: Read): Parts {
  const dsn = read(...DSN_SPELLINGS);
  return { ...readParts(read), ...(dsn !== undefined && parseDsn(dsn)) };
}

function readParts(read: Read): Parts {
  return defined(Object.fromEntries(Object.entries(SPELLINGS).map(([part, names]) => [part, read(...names)])));
}

function defined(parts: Readonly<Record<string, string | undefined>>): Parts {
  return Object.fromEntries(Object.entries(parts).filter(([, value]) => value !== undefined && value !== ""));
}

/** A URL, or libpq's `host=... user=...`. */
function parseDsn(dsn: string): Parts {
  const url = /^\s*postgres(ql)?:\/\//.test(dsn) ? URL.parse(dsn) : null;
  const pairs = url ? pairsOfUrl(url) : dsn.includes("://") ? [] : pairsOfKeywords(dsn);
  if (pairs.length === 0) {
    throw configError(
      "The connection string cannot be read.",
      "Write it as postgres://user:password@host:5432/database, with special characters percent-encoded. " +
        "A credential's name belongs in `auth`.",
    );
  }
  const values = new Map(pairs.filter(([, value]) => value !== ""));
  return readParts((...names) => names.map((name) => values.get(name)).find((value) => value !== undefined));
}

function pairsOfUrl({ hostname, port, username, password, pathname, searchParams }: URL): [string, string][] {
  const parts = Object.entries({ host: hostname, port, user: username, password, database: pathname.slice(1) });
  return [...parts.map(([name, value]): [string, string] => [name, unescape(value)]), ...searchParams];
}

function pairsOfKeywords(dsn: string): [string, string][] {
  return [...dsn.matchAll(/\b(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s\\]|\\.)*))/gs)].map(
    ([, name = "", quoted, bare]) => [name, (quoted ?? bare ?? "").replace(/\\(.)/gs, "$1")],
  );
}

function checkOwnServer(name: string, own: Parts, written: Parts): void {
  if (own.host === undefined || serverUrl(own).href === serverUrl({ ...own, ...written }).href) return;
  throw new KeywardError(
    "destination_forbidden",
    `The credential \`${name}\` names its own server, and the playbook names another.`,
    "Remove `host`, `port` and `connection_string` from the tool, or use another credential.",
  );
}

/** A socket's path is no host: through one, a playbook could log in as keyward's own system user. */
function serverUrl({ host = "localhost", port = DEFAULT_PORT }: Parts): URL {
  const name = bareHost(host.trim()).toLowerCase();
  const valid = /^[\w.:-]+$/.test(name) && /^\d+$/.test(port.trim());
  const url = valid ? URL.parse(`postgres://${name.includes(":") ? `[${name}]` : name}:${port.trim()}`) : null;
  if (url) return url;
  throw configError(
    "The database's `host` or `port` is not valid.",
    "Give a host name or address, and the port apart.",
  );
}

function sslModeOf({ sslmode, ca }: Parts): PostgresLogin["sslmode"] {
  const wanted = sslmode?.trim().toLowerCase() ?? (ca === undefined ? "prefer" : "verify-full");
  const mode = SSL_MODES.find((known) => known === wanted);
  if (!mode) throw configError("`sslmode` is not known.", `Use one of: ${SSL_MODES.join(", ")}.`);
  if (ca !== undefined && !ca.includes("-----BEGIN")) {
    throw configError("`ssl_ca` is not a PEM certificate.", "Give the certificate's text, and not a path.");
  }
  // As in libpq, an authority that is given is also checked.
  return mode === "require" && ca !== undefined ? "verify-ca" : mode;
}
