import type { Credential } from "../../../core/credential.js";
import type { Json } from "../../../core/json.js";
import { MASK, type MaskStream, Masker, maskable } from "../../../core/mask/masker.js";
import { Secret } from "../../../core/secret.js";
import type { Release } from "../../../keychain/resolver-types.js";
import type { Call, KnownSecret } from "../call-types.js";

type Stream = Parameters<Call["output"]>[0];

/** Calls that resolve nothing share the masker of their execution's known secrets. */
const sharedMaskers = new WeakMap<readonly KnownSecret[], Masker>();

/** A workspace stands for its execution here, so that a loop warns once and not for each item. */
const warnedOf = new WeakMap<Call["workspace"], Set<string>>();

/** The secrets that an execution's code was handed lately, newest first. They are in memory only. */
const handedToCode = new WeakMap<Call["workspace"], readonly KnownSecret[]>();
const MOST_HANDED = 100;

/** Every secret that one call could show: those in the execution's data, and its own as they arrive. */
export class Redactor {
  #secrets: readonly KnownSecret[];
  #ownMasker: Masker | undefined;
  readonly #streams = new Map<Stream, MaskStream>();

  constructor(private readonly call: Call) {
    this.#secrets = call.knownSecrets;
  }

  get isEmpty(): boolean {
    return this.#secrets.length === 0;
  }

  /** `from` are the releases whose limits bind its values. */
  addCredential(credential: Credential, from: readonly Release[] = []): void {
    const { secrets, tooShort } = maskable(credential);
    for (const secret of secrets) this.#add(secret, from);
    for (const label of tooShort) this.#warnTooShort(label);
  }

  addDerived(text: string, from: readonly Release[]): void {
    this.#add(new Secret(text), from);
  }

  /** Code may leave its secret in a file that a later step prints, so each is masked against those before it. */
  shareWithOtherCode(): void {
    const { workspace, knownSecrets } = this.call;
    for (const earlier of handedToCode.get(workspace) ?? []) this.#include(earlier);
    handedToCode.set(workspace, this.#secrets.slice(knownSecrets.length, knownSecrets.length + MOST_HANDED));
  }

  /** The secrets that occur in the value, in any form. */
  find(value: Json): KnownSecret[] {
    if (this.isEmpty) return [];
    const found = new Set(this.#masker().found(value));
    return this.#secrets.filter(({ secret }) => found.has(secret));
  }

  /** The same reference when nothing changed. */
  mask<T extends Json>(value: T): T {
    return this.isEmpty ? value : (this.#masker().maskJson(value) as T);
  }

  replaceIn(text: string, replacement: string): string {
    const masked = this.mask(text);
    if (masked === text) return text;
    // The masker leaves the whitespace around a secret, which here is part of it.
    const isWhole = this.#secrets.some(({ secret }) => secret.isText && secret.revealText() === text);
    return isWhole ? replacement : masked.replaceAll(MASK, replacement);
  }

  write(name: Stream, chunk: Buffer): void {
    const stream = this.#streams.get(name) ?? this.#growingMasker().stream();
    this.#streams.set(name, stream);
    this.#show(name, stream.write(chunk));
  }

  endOutput(): void {
    for (const [name, stream] of this.#streams) this.#show(name, stream.end());
  }

  #show(name: Stream, chunk: Buffer): void {
    if (chunk.length > 0) this.call.output(name, chunk);
  }

  #add(secret: Secret, from: readonly Release[]): void {
    const bounds = from
      .filter(({ credential, confinedTo }) => credential.destinations.length > 0 || confinedTo)
      .map(({ name, credential, confinedTo }) => ({
        entry: name,
        destinations: credential.destinations,
        ...(confinedTo && { confinedTo }),
      }));
    this.#include({ secret, ...(bounds.length > 0 && { bounds }) });
  }

  #include(added: KnownSecret): void {
    const { secret, bounds } = added;
    const isSame = (known: KnownSecret): boolean =>
      known.secret.reveal().equals(secret.reveal()) &&
      (bounds === undefined || JSON.stringify(known.bounds) === JSON.stringify(bounds));
    if (this.#secrets.some(isSame)) return;
    this.#growingMasker().add(secret);
    this.#secrets = [...this.#secrets, added];
  }

  #warnTooShort(label: string): void {
    const warned = warnedOf.get(this.call.workspace) ?? new Set();
    if (warned.has(label)) return;
    warnedOf.set(this.call.workspace, warned.add(label));
    this.call.emit("warning", {
      message: `The value of \`${label}\` is too short to mask, and may show in output.`,
      hint: "Use a longer value, or list the key under the entry's `public` if it is no secret.",
    });
  }

  #masker(): Masker {
    if (this.#ownMasker) return this.#ownMasker;
    const shared = sharedMaskers.get(this.#secrets) ?? new Masker(this.#secrets.map(({ secret }) => secret));
    sharedMaskers.set(this.#secrets, shared);
    return shared;
  }

  #growingMasker(): Masker {
    return (this.#ownMasker ??= new Masker(this.#secrets.map(({ secret }) => secret)));
  }
}
