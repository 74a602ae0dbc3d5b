import { createPrivateKey } from "node:crypto";
import type { CarriedCredential, Credential } from "../../../core/credential.js";
import type { JsonObject } from "../../../core/json.js";
import { isLoopback } from "../../../core/loopback.js";
import type { TlsFiles } from "../../../core/network/index.js";
import { bareHost } from "../../../egress/guard.js";
import { checkAuthority } from "../authority.js";
import { ToolError, configError } from "../errors.js";
import { asText } from "../fields.js";
import { namesAnother } from "../own-address.js";
import type { ToolCall } from "../tool.js";
import { type ConnectionParameters, credentialParts, fromKeys } from "./parameters.js";

/** From the weakest to the strictest. */
const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] as const;
const CHANNEL_BINDINGS = ["disable", "prefer", "require"] as const;
const SESSION_KINDS = ["any", "prefer-standby", "read-write", "read-only", "primary", "standby"] as const;
const DEFAULT_PORT = "5432";
const DEFAULT_CONNECT_TIMEOUT = "15";

/** All that is needed to connect. Nothing is left for pg to take from keyward's environment or home directory. */
export interface PostgresLogin {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly password: string;
  readonly database: string;
  readonly sslmode: (typeof SSL_MODES)[number];
  /** Whether a server that asks for the password itself, and not for a proof of it, gets it. */
  readonly sendsClearPassword: boolean;
  /** PEM text, never a path. */
  readonly tls: TlsFiles;
  readonly channelBinding: (typeof CHANNEL_BINDINGS)[number];
  /** Server settings, as libpq's `options` spells them. */
  readonly options: string | undefined;
  readonly applicationName: string;
  /** Zero for no limit. */
  readonly connectTimeoutMs: number;
  readonly keepaliveMs: number;
  readonly sessionKind: (typeof SESSION_KINDS)[number];
}

/**
 * Joins a tool's connection fields with its credential, which is `[local name, credential]`, and checks the server
 * with `admit`. The playbook may choose the user and database. It cannot change the server or weaken TLS.
 */
export async function postgresLogin(
  call: Pick<ToolCall, "admit" | "carried" | "conceal">,
  fields: JsonObject,
  named: readonly [string, Credential] | undefined,
): Promise<PostgresLogin> {
  // The field `schema` is set for each call, so that calls with different schemas share connections.
  const given = Object.entries(fields).filter(([name, value]) => name !== "schema" && value !== null);
  const written = fromKeys(given.map(([name, value]) => [name, asText(value)]));
  const own = named ? credentialParts(named[1]) : {};
  for (const password of [own.password, written.password]) if (password) call.conceal(password);
  if (named) checkOwnServer(named[1].name, own, written);

  const parts = { ...own, ...written };
  const ca = own.ca ?? written.ca;
  const channelBinding = strictest(CHANNEL_BINDINGS, [own, written].map(channelBindingOf)) ?? "disable";
  const settings = {
    user: parts.user ?? "postgres",
    password: parts.password ?? "",
    database: parts.database ?? "postgres",
    tls: tlsOf({ ...parts, ca }),
    channelBinding,
    // Of two values for a setting the server takes the later, which is the credential's.
    options: [written, own].map(optionsOf).filter(Boolean).join(" ") || undefined,
    applicationName: parts.applicationName ?? parts.fallbackApplicationName ?? "keyward",
    connectTimeoutMs: milliseconds("connect_timeout", parts.connectTimeout ?? DEFAULT_CONNECT_TIMEOUT),
    keepaliveMs: milliseconds("keepalives_idle", parts.keepalivesIdle ?? "0"),
    sessionKind: oneOf("target_session_attrs", own.sessionKind ?? written.sessionKind, SESSION_KINDS) ?? "any",
  };
  const asked = sslModeOf({ ...written, ca: own.ca ? undefined : ca });
  const only = named ? [named[0]] : [];
  const dialled = await call.admit(serverUrl(parts), only);
  const host = bareHost(dialled.hostname);

  const carried = call.carried(only);
  const stated = sslModeOf(own);
  const bound = offHostMode(carried, own.ca);
  const floors = isLoopback(host) ? [stated] : [named && (stated ?? "prefer"), bound];
  if (own.ca === undefined && floors.some(verifies)) checkWrittenAuthority(written.ca, carried);
  const sslmode = strictest(SSL_MODES, [...floors, asked]) ?? "prefer";
  const isModeChosen = (stated ?? (own.password === undefined ? asked : undefined)) !== undefined;
  const sendsClearPassword = isModeChosen || verifies(sslmode) || isLoopback(host);
  return { host, port: Number(dialled.port || DEFAULT_PORT), sslmode, sendsClearPassword, ...settings };
}

function verifies(sslmode: string | undefined): boolean {
  return sslmode?.startsWith("verify") ?? false;
}

/**
 * The least `sslmode` under which the credentials with `destinations` may go to another machine.
 * It throws if they may not go there under `ca`.
 */
export function offHostMode(
  carried: readonly CarriedCredential[],
  ca: string | undefined,
): PostgresLogin["sslmode"] | undefined {
  const modeOf = (credential: Credential): PostgresLogin["sslmode"] => tlsStatedBy(credential).sslmode ?? "verify-full";
  checkAuthority(ca === "system" ? undefined : ca, carried, {
    caOf: (credential) => tlsStatedBy(credential).ca,
    wantsVerified: (credential) => verifies(modeOf(credential)),
  });
  return strictest(SSL_MODES, carried.filter(({ destinations }) => destinations.length > 0).map(modeOf));
}

/** A credential that a template only read from may be no PostgreSQL login, and then states nothing. */
function tlsStatedBy(credential: Credential): { sslmode?: PostgresLogin["sslmode"]; ca?: string } {
  try {
    const parts = credentialParts(credential);
    return { sslmode: sslModeOf(parts), ca: parts.ca };
  } catch (error) {
    if (error instanceof ToolError) return {};
    throw error;
  }
}

/** The tool's own `ssl_ca` may only repeat a credential's. */
function checkWrittenAuthority(written: string | undefined, carried: readonly CarriedCredential[]): void {
  if (written === undefined || written === "system") return;
  if (carried.some((credential) => !credential.isComposed && tlsStatedBy(credential).ca === written)) return;
  throw configError(
    "The credential has the server verified, and the playbook's `ssl_ca` would choose by whom.",
    "Move `ssl_ca` into the credential.",
  );
}

/** A credential under libpq's own names, for a client that is built on libpq. Certificates are left out: it wants files. */
export function libpqParameters(credential: Credential): Record<string, string | undefined> {
  const parts = credentialParts(credential);
  return {
    host: parts.host && bareHost(parts.host),
    port: parts.port,
    user: parts.user,
    password: parts.password,
    database: parts.database,
    sslmode: sslModeOf(parts),
    channel_binding: channelBindingOf(parts),
    options: optionsOf(parts) || undefined,
    application_name: parts.applicationName,
    connect_timeout: parts.connectTimeout,
    target_session_attrs: parts.sessionKind,
  };
}

function checkOwnServer(name: string, own: ConnectionParameters, written: ConnectionParameters): void {
  if (own.host === undefined || serverUrl(own).href === serverUrl({ ...own, ...written }).href) return;
  throw namesAnother(name, "server", "`host`, `port` and `connection_string`");
}

/** A Unix socket's path is refused, because through one a playbook could log in as keyward's own system user. */
function serverUrl({ host, port = DEFAULT_PORT }: ConnectionParameters): URL {
  if (host === undefined) {
    const hint = "Add `auth` with a credential that has `host` or a connection string, or add `host`.";
    throw configError("Neither the tool nor its credential names a database server.", hint);
  }
  const name = bareHost(host.trim()).toLowerCase();
  const valid = /^[\w.:-]+$/.test(name) && /^\d+$/.test(port.trim());
  const url = valid ? URL.parse(`postgres://${name.includes(":") ? `[${name}]` : name}:${port.trim()}`) : null;
  if (url) return url;
  throw configError(
    "The database's `host` or `port` is not valid.",
    "Give one host name or address, and the port apart. A list of hosts or a socket's path cannot be used.",
  );
}

function sslModeOf({ sslmode, ssl, ca }: ConnectionParameters): PostgresLogin["sslmode"] | undefined {
  const mode = oneOf("sslmode", sslmode, SSL_MODES);
  const demanded = oneOf("ssl", ssl, ["true", "1", "yes", "on", "require", "false", "0", "no", "off"]);
  if (demanded !== undefined && /^(false|0|no|off)$/.test(demanded)) return mode ?? "disable";
  if (ca !== undefined && (mode === undefined || ca === "system")) return "verify-full";
  const wanted = strictest(SSL_MODES, [mode, demanded === undefined ? undefined : "require"]);
  // As in libpq, an authority that is given is also checked.
  return ca !== undefined && wanted !== "disable" ? strictest(SSL_MODES, [wanted, "verify-ca"]) : wanted;
}

function channelBindingOf({ channelBinding }: ConnectionParameters): PostgresLogin["channelBinding"] | undefined {
  return oneOf("channel_binding", channelBinding, CHANNEL_BINDINGS);
}

function optionsOf({ options, searchPath }: ConnectionParameters): string {
  return [options, searchPath && `-c search_path=${searchPath.replace(/[\s\\]/g, "\\$&")}`].filter(Boolean).join(" ");
}

export function tlsOf({ ca: authority, cert, key, passphrase }: ConnectionParameters): PostgresLogin["tls"] {
  const ca = authority === "system" ? undefined : authority;
  const [notPem] = Object.entries({ ca, cert, key }).find(([, pem]) => pem?.includes("-----BEGIN") === false) ?? [];
  if (notPem) throw configError(`\`ssl_${notPem}\` is not PEM.`, "Give the file's text, and not a path.");
  if (key === undefined || passphrase === undefined) return { ca, cert, key };
  try {
    return { ca, cert, key: createPrivateKey({ key, passphrase }).export({ type: "pkcs8", format: "pem" }).toString() };
  } catch {
    throw configError("`ssl_key` cannot be read with `sslpassword`.", "Check the passphrase.");
  }
}

/** Npgsql writes `verify-full` as `VerifyFull`. */
function oneOf<T extends string>(name: string, value: string | undefined, known: readonly T[]): T | undefined {
  const plain = (word: string): string => word.replace(/[\s_-]/g, "").toLowerCase();
  const found = known.find((word) => plain(word) === plain(value ?? ""));
  if (found !== undefined || value === undefined) return found;
  throw configError(`\`${name}\` is not known.`, `Use one of: ${known.join(", ")}.`);
}

function strictest<T extends string>(order: readonly T[], values: readonly (NoInfer<T> | undefined)[]): T | undefined {
  return order.findLast((value) => values.includes(value));
}

function milliseconds(name: string, seconds: string): number {
  if (/^\d{1,6}$/.test(seconds.trim())) return Number(seconds) * 1_000;
  throw configError(`\`${name}\` is not a number of seconds.`, "Write a whole number, such as 10.");
}
