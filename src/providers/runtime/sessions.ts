import { LRUCache } from "lru-cache";
import type { Credential } from "../../core/credential.js";
import { isFailure } from "../failure.js";
import type { Provider, Session, Target } from "../provider.js";
import { Login, loginDigest } from "./login.js";
import { withDeadline } from "./retry.js";

const MAX_SESSIONS = 256;
const LONGEST_MARGIN_MS = 5 * 60_000;

interface Slot {
  readonly session: Promise<Session>;
  /** When to log in again, on the monotonic clock. */
  replaceAt: number;
  closing?: Promise<void>;
}

/** The logins to one provider in one region. Reads that need the same login share it, and share the wait for it. */
export class SessionPool {
  readonly #slots = new LRUCache<string, Slot>({ max: MAX_SESSIONS, dispose: (slot) => void closeSlot(slot) });

  constructor(
    private readonly provider: Provider,
    private readonly timeout: number,
  ) {}

  /** When the backend refuses the login, logs in once more and repeats `work`. */
  async use<T>(target: Target, login: Credential | undefined, work: (session: Session) => Promise<T>): Promise<T> {
    const key = [target.endpoint, target.scope, login && loginDigest(login)].join("\n");
    const slot = this.#current(key, target, login);
    const session = await slot.session;
    try {
      return await work(session);
    } catch (error) {
      if (!isFailure(error, "rejected")) throw error;
      slot.replaceAt = 0;
      return work(await this.#current(key, target, login).session);
    }
  }

  /** A failure is left for the next call, or for the next read to report. */
  async keepAlive(): Promise<void> {
    const renew = async (slot: Slot): Promise<void> => {
      const session = await slot.session;
      if (session.keepAlive) await withDeadline(this.timeout, session.keepAlive.bind(session));
    };
    await Promise.allSettled([...this.#slots.values()].map(renew));
  }

  async close(): Promise<void> {
    const slots = [...this.#slots.values()];
    this.#slots.clear();
    await Promise.all(slots.map(closeSlot));
  }

  #current(key: string, target: Target, login: Credential | undefined): Slot {
    const existing = this.#slots.get(key);
    if (existing && performance.now() < existing.replaceAt) return existing;
    const connect = (signal: AbortSignal): Promise<Session> =>
      this.provider.connect(target, login && new Login(login), signal);
    const slot: Slot = { session: withDeadline(this.timeout, connect), replaceAt: Infinity };
    slot.session.then(
      ({ expiresAt }) => (slot.replaceAt = performance.now() + this.#usableMs(expiresAt)),
      () => (slot.replaceAt = 0),
    );
    this.#slots.set(key, slot);
    return slot;
  }

  /** Leaves a margin, so that a read which takes all its time still ends within the login's life. */
  #usableMs(expiresAt: number = Infinity): number {
    const life = expiresAt - Date.now();
    return life - Math.max(this.timeout, Math.min(LONGEST_MARGIN_MS, life / 2));
  }
}

function closeSlot(slot: Slot): Promise<void> {
  // A login that failed has nothing to close, and its error has gone to those who waited for it.
  return (slot.closing ??= slot.session.then((session) => session.close?.()).catch(() => undefined));
}
