import type { JsonObject } from "../../core/json.js";

/**
 * A static role reports `ttl: 0` from when its rotation is due until Vault gets to it. The password is still the
 * current one, so it is released, and read again this much later.
 */
const SHORTEST_LIFE_MS = 1_000;

/** In seconds: static roles of the database and LDAP engines, Google's tokens, OAuth plug-ins. */
const DURATION_FIELDS = ["ttl", "token_ttl", "expires_in"];
/** In seconds since the epoch, or RFC 3339: PKI, AWS's static roles, Google's tokens, Terraform, GitHub, OAuth. */
const TIME_FIELDS = ["expiration", "expires_at_seconds", "expires_at", "expired_at", "expire_time"];

/** The earliest end that a reply to a read at `start` states, for an engine other than KV. Infinity when it has none. */
export function statedEnd(data: JsonObject, start: number): number {
  const ends = [
    ...DURATION_FIELDS.map((name) => data[name]).map((seconds) =>
      typeof seconds === "number" ? start + seconds * 1_000 : NaN,
    ),
    // Go writes an unset time as 0 or as the year 1.
    ...TIME_FIELDS.map((name) => timeIn(data[name])).filter((time) => time > 0),
  ];
  return Math.min(...ends.filter(Number.isFinite));
}

/** For `Reading.expiresAt`, of a value that Vault has just given as current. */
export function expiryOfCurrent(end: number): number | undefined {
  return end === Infinity ? undefined : Math.max(end, Date.now() + SHORTEST_LIFE_MS);
}

function timeIn(value: unknown): number {
  if (typeof value === "number") return value * 1_000;
  return typeof value === "string" && /^\d{4}-\d\d-\d\dT/.test(value) ? Date.parse(value) : NaN;
}
