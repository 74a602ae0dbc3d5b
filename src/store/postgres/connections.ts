import type pg from "pg";
import { KeywardError, systemCode } from "../../core/errors.js";
import { isLoopback } from "../../core/loopback.js";
import type { Secret } from "../../core/secret.js";
import type { SqlValue } from "../database.js";

const POOL_SIZE = 10;
const BIGINT = 20;
const NUMERIC = 1700;
const MAX_PREPARED = 500;

export async function createPool(url: Secret, timeout: number, lease: number): Promise<pg.Pool> {
  const connectionString = url.revealText().trim();
  if (!/^postgres(ql)?:\/\//.test(connectionString) || !URL.canParse(connectionString)) {
    const hint = "Write it as postgres://user:password@host:5432/database, with special characters percent-encoded.";
    throw new KeywardError("invalid_config", "`store.postgres` is not a postgres:// URL.", hint);
  }
  const { default: driver } = await import("pg");
  const types = new driver.TypeOverrides();
  for (const type of [BIGINT, NUMERIC]) types.setTypeParser(type, Number);
  const host = hostOf(driver, connectionString);
  const pool = new driver.Pool({
    connectionString,
    // pg's own default is no TLS at all. An `sslmode` in the URL outranks this.
    ssl: isLoopback(host) || host.startsWith("/") ? undefined : { host },
    types,
    max: POOL_SIZE,
    application_name: "keyward",
    keepAlive: true,
    allowExitOnIdle: true,
    connectionTimeoutMillis: timeout,
    lock_timeout: timeout,
    // For a server that stops answering. It is longer than the server-side timeouts, which give better errors.
    query_timeout: timeout * 2,
    // A replica that freezes in mid-commit must not block the others with its locks, nor outlast its leases.
    idle_in_transaction_session_timeout: Math.round(Math.min(timeout * 10, lease)),
  });
  // A lost connection fails the query that next uses it. Without a listener, its error would end the process.
  pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  return pool;
}

/** The driver also reads the certificate files that the URL names. */
function hostOf(driver: typeof pg, connectionString: string): string {
  try {
    return new driver.Client({ connectionString }).host;
  } catch (error) {
    const code = systemCode(error);
    if (code === undefined) throw error;
    const hint = "Give `sslrootcert`, `sslcert` and `sslkey` as paths that keyward's user can read.";
    throw new KeywardError("invalid_config", `A file that \`store.postgres\` names cannot be read (${code}).`, hint);
  }
}

const translated = new Map<string, { text: string; name?: string }>();

/** Numbers the parameters, and names the statement so that each connection prepares it once. */
export function toQuery(sql: string, params: readonly SqlValue[] = []): pg.QueryConfig {
  let query = translated.get(sql);
  if (!query) {
    let count = 0;
    query = { text: sql.replace(/'[^']*'|\?/g, (token) => (token === "?" ? `$${++count}` : token)) };
    if (count > 0 && translated.size < MAX_PREPARED)
      translated.set(sql, Object.assign(query, { name: `keyward_${translated.size}` }));
  }
  return { ...query, values: [...params] };
}

/** The server's code for an error, or undefined when the server never answered. */
export function sqlState(error: unknown): string | undefined {
  return error instanceof Error && "severity" in error ? systemCode(error) : undefined;
}

/** Whether trying again could help: a lost connection, a server that is stopping or starting, a deadlock. */
export function isTransient(error: unknown): boolean {
  if (error instanceof KeywardError) return false;
  const state = sqlState(error);
  return state === undefined || /^(08|40|57P0|53300|25P03)/.test(state);
}

const CAUSES: Readonly<Record<string, string>> = {
  "28000": "it refuses this user",
  "28P01": "it refuses the user or password",
  "3D000": "the database does not exist",
  "42501": "the user lacks a privilege",
  "25006": "it is read-only",
  "53100": "its disk is full",
  "55P03": "another session has held a lock past `store.timeout`",
};

/** The driver's messages may quote a value or the URL, so only codes are passed on. */
export function unavailable(error: unknown): KeywardError {
  const tlsFault = tlsFaultOf(error);
  if (tlsFault !== undefined) {
    return new KeywardError(
      "store_unavailable",
      `The PostgreSQL store cannot be used: ${tlsFault}.`,
      "Add `sslrootcert=FILE` to the URL to trust its authority, or `sslmode=disable` on a network that you trust.",
    );
  }
  const state = sqlState(error);
  const cause =
    state === undefined
      ? `it does not answer (${systemCode(error) ?? "timed out or hung up"})`
      : (CAUSES[state] ?? `it reports error ${state}`);
  return new KeywardError(
    "store_unavailable",
    `The PostgreSQL store cannot be used: ${cause}.`,
    "Check `store.postgres`, and that the server is up.",
  );
}

function tlsFaultOf(error: unknown): string | undefined {
  // pg gives this error no code.
  if (error instanceof Error && error.message === "The server does not support SSL connections")
    return "it offers no TLS";
  const code = systemCode(error) ?? "";
  return /CERT|SIGNATURE/.test(code) ? `its certificate cannot be verified (${code})` : undefined;
}

const ignore = (): undefined => undefined;
