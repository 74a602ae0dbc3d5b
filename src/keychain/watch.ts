import type { Caller } from "../core/caller.js";
import type { JsonObject } from "../core/json.js";
import { newKeyPair } from "../core/sealed.js";
import type { Keychain } from "./keychain-types.js";

export interface WatchRequest {
  readonly names: readonly string[];
  readonly caller: Caller;
  readonly workload?: JsonObject | undefined;
  readonly signal: AbortSignal;
}

export interface Watch {
  /** The watched names that may now resolve differently, at the first change. Empty if the signal fired first. */
  readonly changed: Promise<string[]>;
}

/** Judges each name as a sealed read of it would be judged, and throws the first refusal. Reads no secret. */
export async function watchEntries(keychain: Keychain, { names, signal, ...rest }: WatchRequest): Promise<Watch> {
  // The private key is dropped, so nothing that is sealed to this one can be opened.
  const recipient = newKeyPair().publicKey;
  const triggers = new Map<string, string[]>();
  for (const name of names) {
    const request = { ...rest, name, recipient };
    const { error, refs } = await keychain.plan(request);
    // A plan leaves no record. The read ends in the same refusal, and records it.
    if (error) await keychain.resolve(request);
    // A stored credential is not cached, so a change to it is announced under its own name only.
    triggers.set(name, [name, ...refs.flatMap((ref) => /^local:([^#]+)/.exec(ref)?.[1] ?? [])]);
  }
  const changed = new Promise<string[]>((resolve) => {
    const finish = (affected: string[]): void => {
      unsubscribe();
      signal.removeEventListener("abort", abort);
      resolve(affected);
    };
    const abort = (): void => finish([]);
    const unsubscribe = keychain.onChange((announced) => {
      const affected = [...triggers].filter(([, any]) => any.some((name) => announced?.includes(name) ?? true));
      if (affected.length > 0) finish(affected.map(([name]) => name));
    });
    signal.addEventListener("abort", abort);
    if (signal.aborted) abort();
  });
  return { changed };
}
