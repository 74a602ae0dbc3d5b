import type { PeerEntry } from "../../residency/wire.js";
import type { CompiledEntry } from "./compiled-entry.js";

/** An entry's rendered references, as a broker is sent them. */
export function referencesOf({ entry, reading }: CompiledEntry): PeerEntry {
  if (!reading) return { credential: entry.name };
  const { provider } = entry;
  if (!entry.map) return { provider, ref: reading.parts[0]?.reference };
  return { provider, map: Object.fromEntries(reading.parts.map(({ key = "", reference }) => [key, reference])) };
}
