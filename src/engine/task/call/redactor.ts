import type { Credential } from "../../../core/credential.js";
import { type MaskStream, maskable } from "../../../core/mask/masker.js";
import { Secret } from "../../../core/secret.js";
import type { Release } from "../../../keychain/resolver-types.js";
import type { Call } from "../call-types.js";
import { type LabelSource, SecretSet } from "../secret-set.js";

type Stream = Parameters<Call["output"]>[0];

const MOST_HANDED_TO_CODE = 100;

/** The source of a value that was made from these releases. */
export function labelSourceOf(releases: readonly Release[]): LabelSource {
  const bounds = releases.map(({ name, credential, confinedTo }) => ({
    entry: name,
    destinations: credential.destinations,
    ...(confinedTo && { confinedTo }),
  }));
  return { bounds };
}

/** Every secret that one call could show: those in the execution's data, and its own as they arrive. */
export class Redactor extends SecretSet {
  readonly #streams = new Map<Stream, MaskStream>();

  constructor(private readonly call: Call) {
    super(call.knownSecrets);
  }

  /** `from` are the releases whose limits bind its values. */
  addCredential(credential: Credential, from: readonly Release[] = []): void {
    const { secrets, tooShort } = maskable(credential);
    for (const secret of secrets) this.add({ secret, ...labelSourceOf(from) });
    for (const name of tooShort) this.#warnTooShort(name);
  }

  addDerived(text: string, from: readonly Release[]): void {
    this.add({ secret: new Secret(text), ...labelSourceOf(from) });
  }

  /** Code may leave its secret in a file that a later step prints, so each is masked against those before it. */
  shareWithOtherCode(): void {
    const { history } = this.call;
    this.call.noteHandedToCode?.(this.own);
    for (const earlier of history.handedToCode) this.add(earlier);
    history.handedToCode = this.own.slice(0, MOST_HANDED_TO_CODE);
  }

  write(name: Stream, chunk: Buffer): void {
    const stream = this.#streams.get(name) ?? this.masker.stream();
    this.#streams.set(name, stream);
    this.#show(name, stream.write(chunk));
  }

  endOutput(): void {
    for (const [name, stream] of this.#streams) this.#show(name, stream.end());
  }

  #show(name: Stream, chunk: Buffer): void {
    if (chunk.length > 0) this.call.output(name, chunk);
  }

  #warnTooShort(name: string): void {
    const { warnedTooShort } = this.call.history;
    if (warnedTooShort.has(name)) return;
    warnedTooShort.add(name);
    this.call.emit("warning", {
      message: `The value of \`${name}\` is too short to mask, and may show in output.`,
      hint: "Use a longer value, or list the key under the entry's `public` if it is no secret.",
    });
  }
}
