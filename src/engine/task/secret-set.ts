import { createHash } from "node:crypto";
import type { Credential } from "../../core/credential.js";
import type { Json } from "../../core/json.js";
import { Masker } from "../../core/mask/masker.js";
import { Secret } from "../../core/secret.js";
import type { Span } from "../../template/labels/spans.js";

/** An entry that a value came from, and where that entry may be sent or stored. */
export interface Bound {
  readonly entry: string;
  readonly destinations: Credential["destinations"];
  readonly confinedTo?: readonly string[];
}

/** What a label names. It has no bounds if the secret came from no entry, as a `--secret` does. */
export interface LabelSource {
  readonly bounds?: readonly Bound[];
}

/** A secret to search for. All but `secret` is plain JSON, to be stored beside it. */
export interface KnownSecret extends LabelSource {
  readonly secret: Secret;
}

/** The distinct bounds of these sources. */
export function boundsOf(sources: Iterable<LabelSource>): Bound[] {
  const bounds = new Set([...sources].flatMap((source) => source.bounds ?? []));
  return [...new Map([...bounds].map((bound) => [JSON.stringify(bound), bound])).values()];
}

/** Secrets with their sources, and the search for them. Adding one costs the same however many there are. */
export class SecretSet {
  readonly masker: Masker;
  /** By the digest of the value. Several entries may have the same one. */
  readonly #byDigest = new Map<string, KnownSecret[]>();
  readonly #bySecret = new Map<Secret, KnownSecret>();

  /** It holds all that `parent` does too. */
  constructor(private readonly parent?: SecretSet) {
    this.masker = new Masker([], parent?.masker);
  }

  get isEmpty(): boolean {
    return this.masker.isEmpty;
  }

  /** Those that the parent lacks, oldest first. */
  get own(): KnownSecret[] {
    return [...this.#bySecret.values()];
  }

  has(known: KnownSecret): boolean {
    return this.#has(digestOf(known), known);
  }

  /** Whether it was new. */
  add(added: KnownSecret): boolean {
    const digest = digestOf(added);
    if (this.#has(digest, added)) return false;
    // The masker reports a secret by its object, so each needs one of its own.
    const isShared = this.#knownAs(added.secret) !== undefined;
    const known = isShared ? { ...added, secret: new Secret(added.secret.reveal(), added.secret.structured) } : added;
    this.#byDigest.set(digest, [...(this.#byDigest.get(digest) ?? []), known]);
    this.#bySecret.set(known.secret, known);
    this.masker.add(known.secret);
    return true;
  }

  /** The secrets that occur in the value, in any form. */
  find(value: Json): KnownSecret[] {
    return this.masker.found(value).flatMap((secret) => this.#knownAs(secret) ?? []);
  }

  locate(text: string): Span<KnownSecret>[] {
    return this.masker.locate(text).map(({ start, end, secrets }) => ({
      start,
      end,
      sources: secrets.flatMap((each) => this.#knownAs(each) ?? []),
    }));
  }

  /** The same reference when nothing changed. */
  mask<T extends Json>(value: T): T {
    return this.masker.maskJson(value) as T;
  }

  #has(digest: string, known: KnownSecret): boolean {
    if (this.#byDigest.get(digest)?.some((held) => coversBounds([held], known))) return true;
    return this.parent !== undefined && this.parent.#has(digest, known);
  }

  #knownAs(secret: Secret): KnownSecret | undefined {
    return this.#bySecret.get(secret) ?? (this.parent && this.parent.#knownAs(secret));
  }
}

/** Whether `sources` have every bound that `other` has. */
export function coversBounds(sources: readonly LabelSource[], other: LabelSource): boolean {
  return boundsOf([...sources, other]).length === boundsOf(sources).length;
}

function digestOf({ secret }: KnownSecret): string {
  return createHash("sha256").update(secret.reveal()).digest("base64");
}
