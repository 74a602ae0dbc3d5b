import type { Caller } from "../../core/caller.js";
import { KeywardError } from "../../core/errors.js";
import { type LineProducer, jsonLines } from "./json-lines.js";
import type { Reply } from "./reply.js";

/** Bounds the streamed replies, which stay open for long and take no slot among the requests in progress. */
export class OpenStreams {
  readonly #byCaller = new Map<string, number>();
  #total = 0;

  constructor(private readonly limit: () => number) {}

  /** Rejects with `overloaded` at the limit. One caller may have half, so that it cannot lock the others out. */
  open({ name }: Caller, produce: LineProducer): Promise<Reply> {
    const own = this.#byCaller.get(name) ?? 0;
    if (this.#total >= this.limit() || own >= this.limit() / 2) {
      const message = `The server has ${this.#total} streams open, ${own} of them for \`${name}\`.`;
      return Promise.reject(new KeywardError("overloaded", message, "Add replicas, or raise `limits.streams`."));
    }
    this.#count(name, 1);
    return Promise.resolve(jsonLines((send, closed) => produce(send, closed).finally(() => this.#count(name, -1))));
  }

  #count(name: string, change: number): void {
    this.#total += change;
    const own = (this.#byCaller.get(name) ?? 0) + change;
    if (own === 0) this.#byCaller.delete(name);
    else this.#byCaller.set(name, own);
  }
}
