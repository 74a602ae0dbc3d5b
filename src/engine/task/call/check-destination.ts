import type { Credential } from "../../../core/credential.js";
import { KeywardError } from "../../../core/errors.js";
import { isLoopback } from "../../../core/loopback.js";
import { allowsDestination, isAt, originOf } from "../../../egress/destinations.js";
import type { Fixtures } from "../call-types.js";
import { type LabelSource, boundsOf } from "../secret-set.js";
import type { CallCredentials } from "./call-credentials.js";

/** An entry whose value a connection would carry. */
export type CarriedEntry = Pick<Credential, "name" | "destinations">;

/** Refuses a destination that any carried entry does not allow, and otherwise gives the URL to dial. */
export async function checkDestination(
  destination: URL,
  carried: readonly CarriedEntry[],
  callCredentials: CallCredentials,
  fixtures: Fixtures | undefined,
): Promise<URL> {
  const refused = new Set(carried.filter((entry) => !allowsDestination(entry, destination)).map(({ name }) => name));
  if (refused.size === 0) return fixtures ? redirectToFixture(destination, fixtures) : destination;

  for (const name of refused) await callCredentials.recordRefusal(name, originOf(destination));
  throw destinationForbidden([...refused], destination);
}

/** Refuses a redirect to another origin that would take along the secrets of these sources. */
export async function refuseRedirect(
  destination: URL,
  sources: readonly LabelSource[],
  credentials: CallCredentials,
): Promise<never> {
  const held = new Set(credentials.releases.map(({ name }) => name));
  const bounds = boundsOf(sources).filter(({ entry, destinations }) => held.has(entry) || destinations.length > 0);
  for (const entry of new Set(bounds.map((bound) => bound.entry))) {
    await credentials.recordRefusal(entry, originOf(destination));
  }
  throw new KeywardError(
    "destination_forbidden",
    `The request was redirected to ${originOf(destination)}, and would have taken a secret there.`,
    "If that address is meant to get it, send the request there directly.",
  );
}

export function destinationForbidden(entries: readonly string[], destination: URL): KeywardError {
  const names = entries.map((name) => `\`${name}\``).join(" and ");
  return new KeywardError(
    "destination_forbidden",
    `The credential ${names} may not be sent to ${originOf(destination)}.`,
  );
}

function redirectToFixture(destination: URL, { origins, listedOnly }: Fixtures): URL {
  const listed = Object.entries(origins).find(([origin]) => isAt(destination, origin));
  if (listed) {
    const { protocol, hostname, port } = new URL(listed[1]);
    return Object.assign(new URL(destination), { protocol, hostname, port });
  }
  // A transfer's DuckDB end is a process on this machine.
  if (destination.protocol === "duckdb:") return destination;
  if (listedOnly) {
    const message = `A test calls nothing real, and nothing stands in for ${originOf(destination)}.`;
    throw new KeywardError("destination_forbidden", message, "Give it a reply under `http`, or stub the step.");
  }
  if (isLoopback(destination.hostname)) return destination;
  throw new KeywardError(
    "destination_forbidden",
    `A run on fixtures calls nothing real, and ${originOf(destination)} is neither listed nor on loopback.`,
    "Map it to a local server under `origins` in the fixtures file.",
  );
}
