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
  renewAt: number;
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
      slot.renewAt = 0;
      return work(await this.#current(key, target, login).session);
    }
  }

  async close(): Promise<void> {
    const slots = [...this.#slots.values()];
    this.#slots.clear();
    await Promise.all(slots.map(closeSlot));
  }

  #current(key: string, target: Target, login: Credential | undefined): Slot {
    const existing = this.#slots.get(key);
    if (existing && Date.now() < existing.renewAt) return existing;
    const connect = (signal: AbortSignal): Promise<Session> =>
      this.provider.connect(target, login && new Login(login), signal);
    const slot = { session: withDeadline(this.timeout, connect), renewAt: Infinity };
    slot.session.then(
      ({ expiresAt }) => (slot.renewAt = this.#renewalTime(expiresAt)),
      () => (slot.renewAt = 0),
    );
    this.#slots.set(key, slot);
    return slot;
  }

  /** Early enough that a read which takes all its time still ends within the login's life. */
  #renewalTime(expiresAt: number | undefined): number {
    if (expiresAt === undefined) return Infinity;
    return expiresAt - Math.max(this.timeout, Math.min(LONGEST_MARGIN_MS, (expiresAt - Date.now()) / 2));
  }
}

const closings = new WeakMap<Slot, Promise<void>>();

function closeSlot(slot: Slot): Promise<void> {
  // A login that failed has nothing to close, and its error has gone to those who waited for it.
  const closing = closings.get(slot) ?? slot.session.then((session) => session.close?.()).catch(() => undefined);
  closings.set(slot, closing);
  return closing;
}
