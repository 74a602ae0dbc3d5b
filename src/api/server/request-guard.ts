import type { IncomingMessage } from "node:http";
import type { Authenticator } from "../../auth/authenticator.js";
import { RateLimiter } from "../../auth/rate-limiter.js";
import { originOf } from "../../auth/request-origin.js";
import { type Caller, type Role, hasRole } from "../../core/caller.js";
import { KeywardError } from "../../core/errors.js";
import type { Services } from "../services.js";
import type { ApiSettings, Limits } from "../settings.js";
import { OpenStreams } from "./open-streams.js";

/** Decides which requests are accepted, by the caller's identity, rate and role, and by the server's capacity. */
export class RequestGuard {
  readonly streams = new OpenStreams(() => this.limits.streams);
  /** How many configurations have replaced the first. */
  reloads = 0;
  readonly #rates = new RateLimiter();
  #authenticator: Authenticator;
  #settings: ApiSettings;
  #inFlight = 0;

  constructor(
    readonly services: Services,
    settings: ApiSettings,
    authenticator: Authenticator,
  ) {
    this.#authenticator = authenticator;
    this.#settings = settings;
    this.#rates.configure(settings.clients);
  }

  get limits(): Limits {
    return this.#settings.limits;
  }

  get inFlight(): number {
    return this.#inFlight;
  }

  reconfigure(settings: ApiSettings, authenticator: Authenticator): void {
    this.reloads++;
    this.#authenticator = authenticator;
    this.#settings = settings;
    this.#rates.configure(settings.clients);
  }

  /** The token of a client that has one in the configuration, for checking a signature. */
  tokenOf(client: string): string | undefined {
    return this.#authenticator.tokenOf(client);
  }

  /**
   * The caller, if it holds one of the roles and is within its rate. A refusal is recorded.
   * A protocol that does not send the token itself passes a function that finds it, or throws.
   */
  async acceptRequest(
    incoming: IncomingMessage,
    token: string | undefined | (() => Promise<string>),
    roles: readonly Role[],
  ): Promise<Caller> {
    const origin = originOf(incoming, this.#settings.behind_proxy);
    let caller: Caller | undefined;
    try {
      caller = await this.#authenticator.identify(incoming, typeof token === "function" ? await token() : token);
      this.#rates.take(caller);
      requireRole(caller, roles);
    } catch (error) {
      if (error instanceof KeywardError && error.code !== "rate_limited") {
        this.services.audit.noteFailedAuthentication({
          client: caller?.name,
          code: error.code === "forbidden" ? error.code : "unauthenticated",
          reason: error.message,
          address: origin.address,
        });
      }
      throw error;
    }
    // PostgreSQL cannot hold a NUL, and would answer as if it were down.
    if (incoming.url?.includes("%00"))
      throw new KeywardError("invalid_request", "The URL holds a NUL.", "Remove `%00`.");
    // With the spread first, V8 would give each result a hidden class of its own.
    return { origin, ...caller };
  }

  /** Counts `work` among the requests in progress. Accept the caller first, so that strangers can take up no slot. */
  async inSlot<Result>(work: () => Promise<Result>): Promise<Result> {
    if (this.#inFlight >= this.limits.in_flight) {
      throw new KeywardError("overloaded", `The server already has ${this.limits.in_flight} requests in progress.`);
    }
    this.#inFlight++;
    try {
      return await work();
    } finally {
      this.#inFlight--;
    }
  }

  /** Counts a further item of a batch against the caller's rate and the server's capacity. */
  async acquireSlot<Result>(caller: Caller, work: () => Promise<Result>): Promise<Result> {
    this.#rates.take(caller);
    return this.inSlot(work);
  }
}

function requireRole(caller: Caller, roles: readonly Role[]): void {
  for (const role of roles) if (hasRole(caller, role)) return;
  throw new KeywardError(
    "forbidden",
    `The client \`${caller.name}\` does not have the role ${roles.map((role) => `\`${role}\``).join(" or ")}.`,
    "Ask the operator to add it to the client's `roles`.",
  );
}
