import { KeywardError } from "../../../core/errors.js";
import { originOf } from "../../../egress/destinations.js";
import { type LabelSource, boundsOf } from "../secret-set.js";
import type { CallCredentials } from "./call-credentials.js";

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
