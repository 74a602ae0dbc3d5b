import type { MessagePort, Worker } from "node:worker_threads";
import { type ErrorBody, KeywardError, asKeywardError } from "../../core/errors.js";
import { VerbatimNumber, mapLeaves } from "../../core/json.js";
import { type Problem, ProblemsError } from "../../core/problems.js";
import { Secret } from "../../core/secret.js";

/** Functions whose arguments and results are plain data. */
type Methods<T> = Record<keyof T, (...args: never[]) => unknown>;

type Message =
  | { readonly id: number; readonly method: string; readonly args: unknown[] }
  | { readonly id: number; readonly result?: unknown; readonly failure?: Failure };

interface Failure extends ErrorBody {
  readonly problems?: readonly Problem[];
}

interface Waiter {
  resolve(result: unknown): void;
  reject(error: KeywardError): void;
}

/** Calls between two threads, in both directions. An error arrives with its code, hint and problems. */
export class Channel<Theirs extends Methods<Theirs>, Ours extends Methods<Ours>> {
  readonly #waiters = new Map<number, Waiter>();
  #lastId = 0;

  constructor(
    private readonly port: MessagePort | Worker,
    private readonly ours: Ours,
  ) {
    port.on("message", (received: unknown) => {
      const message = mapLeaves(received, unbox) as Message;
      if ("method" in message) void this.#answer(message.id, message.method as keyof Ours, message.args);
      else this.#settle(message.id, message.result, message.failure);
    });
  }

  call<Name extends keyof Theirs>(
    method: Name,
    ...args: Parameters<Theirs[Name]>
  ): Promise<Awaited<ReturnType<Theirs[Name]>>> {
    return new Promise((resolve, reject) => {
      this.port.postMessage(mapLeaves({ id: ++this.#lastId, method, args }, box));
      this.#waiters.set(this.#lastId, { resolve, reject });
    });
  }

  /** Fails the calls that await an answer, when the other thread is gone. */
  abandon(error: KeywardError): void {
    for (const waiter of this.#waiters.values()) waiter.reject(error);
    this.#waiters.clear();
  }

  async #answer(id: number, method: keyof Ours, args: unknown[]): Promise<void> {
    try {
      this.port.postMessage(mapLeaves({ id, result: await this.ours[method](...(args as never[])) }, box));
    } catch (thrown) {
      const problems = thrown instanceof ProblemsError ? thrown.problems : undefined;
      this.port.postMessage({ id, failure: { ...asKeywardError(thrown).toJSON(), problems } });
    }
  }

  #settle(id: number, result: unknown, failure: Failure | undefined): void {
    const waiter = this.#waiters.get(id);
    this.#waiters.delete(id);
    if (!failure) waiter?.resolve(result);
    else if (failure.problems) waiter?.reject(new ProblemsError(failure.code, failure.problems));
    else waiter?.reject(new KeywardError(failure.code, failure.error, failure.hint));
  }
}

/** A copy between threads loses an object's class, but keeps a boxed string and a `Map` apart from plain data. */
function box(leaf: unknown): unknown {
  // The bytes are copied, since a buffer may be a slice of a pool that would be sent whole.
  if (leaf instanceof Secret) return new Map([[new Uint8Array(leaf.reveal()), leaf.structured]]);
  return leaf instanceof VerbatimNumber ? Object(leaf.digits) : leaf;
}

function unbox(leaf: unknown): unknown {
  if (leaf instanceof Map) return new Secret(...([...leaf][0] as [Uint8Array, boolean]));
  return leaf instanceof String ? new VerbatimNumber(leaf.valueOf()) : leaf;
}
