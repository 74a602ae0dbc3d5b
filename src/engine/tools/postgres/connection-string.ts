import { unescape } from "node:querystring";
import { splitAt } from "../../../core/text.js";
import { type ToolError, configError } from "../errors.js";

/** A parameter as written. `isSafeToName` is false where it may be the rest of a password that lacks its quotes. */
export interface WrittenParameter {
  readonly name: string;
  readonly value: string;
  readonly isSafeToName: boolean;
}

type Pair = readonly [name: string, value: string];

const ANY_URL = /^(jdbc:|[a-z][\w+.-]*:\/\/)/i;
const POSTGRES_SCHEME = /^(jdbc:)?postgres(?:ql)?(\+\w+)?:\/\//i;
const URL_PARTS = /^(?:((?:(?!\?\w+=)[^/])*)@)?(\[[^\]]*\]|[^:/?]*)(?::([^/?]*))?(?:\/([^?]*))?(?:\?(.*))?$/s;
const CORE_KEYWORD =
  /(?:^|[\s;])(?:host|hostaddr|server|data source|service|dbname|database|user|username|user id)\s*=/i;
/** The first value ends at a semicolon, and not at a space. */
const SEMICOLON_FORM = /^[\w ]+=\s*(?:"[^"]*"|'[^']*'|[^;\s]*)\s*;/;
const KEYWORD_PAIR = /\s*(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|(?!')((?:[^\s\\]|\\.)*))/gsy;
const SEMICOLON_PAIR = /[\s;]*(\w[\w ]*)=\s*(?:"((?:[^"]|"")*)"\s*|'((?:[^']|'')*)'\s*|([^;]*))(?:;[\s;]*|$)/gy;

/** Npgsql's names that mean something else, or nothing, as a key of a credential or a field. */
const NPGSQL_NAMES = new Map([
  ["timeout", "connect_timeout"],
  ["datasource", "host"],
  ["db", "database"],
  ["rootcertificate", "sslrootcert"],
]);

/** Whether a credential's single value names a server or a database, and so is no bare password. */
export function isConnectionString(text: string): boolean {
  return ANY_URL.test(text.trim()) || CORE_KEYWORD.test(text);
}

export function isPostgresUrl(text: string): boolean {
  return POSTGRES_SCHEME.test(text.trim());
}

/** Reads a libpq, SQLAlchemy or JDBC URL, libpq's `host=... user=...`, or Npgsql's `Host=...;Username=...`. */
export function parseConnectionString(written: string): WrittenParameter[] {
  const text = written.trim();
  if (ANY_URL.test(text)) return pairsOfUrl(text).map(([name, value]) => ({ name, value, isSafeToName: true }));
  const pairs = SEMICOLON_FORM.test(text) ? pairsOfNpgsql(text) : pairsOfKeywords(text);
  return pairs.map(([name, value], at) => ({
    name,
    value,
    isSafeToName: !/^(password|pwd)/i.test(pairs[at - 1]?.[0] ?? ""),
  }));
}

/** Not `URL`: libpq gives `#` and `+` no meaning, and takes a URL with a user and no host. */
function pairsOfUrl(text: string): Pair[] {
  const [scheme, jdbc, driver] = POSTGRES_SCHEME.exec(text) ?? [];
  const parts = scheme === undefined ? null : URL_PARTS.exec(text.slice(scheme.length));
  const [, login, host = "", port = "", database = "", query = ""] = parts ?? [];
  // An unescaped `/` in the password would make the user name read as the host.
  if (!parts || (login === undefined && database.includes("@"))) throw unreadable();
  const [user, password = ""] = splitAt(login ?? "", ":");
  const decode = (part: string): string => unescape((jdbc ?? driver) ? part.replaceAll("+", " ") : part);
  const parameters = query
    .split("&")
    .filter(Boolean)
    .map((item): Pair => {
      const [name = "", value = jdbc && "true"] = splitAt(item, "=").map((part) => part && decode(part));
      if (value === undefined) throw unreadable();
      return [name, value];
    });
  // JDBC verifies the server under a bare `ssl=true`, and libpq does not.
  const verifies = jdbc && /(^|&)ssl(=true)?(&|$)/i.test(query) && !/(^|&)sslmode=/i.test(query);
  return [
    ...Object.entries({ host, port, user, password, database }).map(([name, part]): Pair => [name, unescape(part)]),
    ...parameters,
    ...(verifies ? [["sslmode", "verify-full"] as const] : []),
  ];
}

function pairsOfKeywords(text: string): Pair[] {
  return wholeMatches(text, KEYWORD_PAIR).map(([, name = "", quoted, bare]) => [
    name,
    (quoted ?? bare ?? "").replace(/\\(.)/gs, "$1"),
  ]);
}

function pairsOfNpgsql(text: string): Pair[] {
  return wholeMatches(text, SEMICOLON_PAIR).flatMap(([, written = "", double, single, bare = ""]): Pair[] => {
    const name = NPGSQL_NAMES.get(written.replaceAll(" ", "").toLowerCase()) ?? written.trim();
    const value = double?.replaceAll('""', '"') ?? single?.replaceAll("''", "'") ?? bare.trim();
    const [, host, port] = /^(host|server)$/i.test(name) ? (/^([^:,]+):(\d+)$/.exec(value) ?? []) : [];
    return host && port ? Object.entries({ host, port }) : [[name, value]];
  });
}

/** The matches of a sticky pattern, which must cover the text. */
function wholeMatches(text: string, pattern: RegExp): RegExpExecArray[] {
  const matches = [...text.matchAll(pattern)];
  const length = matches.reduce((sum, [match]) => sum + match.length, 0);
  if (length === 0 || length < text.length) throw unreadable();
  return matches;
}

function unreadable(): ToolError {
  return configError(
    "The connection string cannot be read as one for PostgreSQL.",
    "Write it as postgres://user:password@host:5432/database, with special characters percent-encoded. " +
      "A credential's name belongs in `auth`.",
  );
}
