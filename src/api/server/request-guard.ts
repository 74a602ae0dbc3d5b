import type { Authenticator } from "../../auth/authenticator.js";
import { RateLimiter } from "../../auth/rate-limiter.js";
import type { RequestHead } from "../../auth/request-head.js";
import { type Caller, type Role, hasRole } from "../../core/caller.js";
import { KeywardError } from "../../core/errors.js";
import type { RouteContext } from "../route.js";
import type { Services } from "../services.js";
import type { ApiSettings, Limits } from "../settings.js";

/** Decides which requests get in: the server's capacity, and the caller's identity, rate and role. */
export class RequestGuard implements RouteContext {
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
    this.#authenticator = authenticator;
    this.#settings = settings;
    this.#rates.configure(settings.clients);
  }

  /** The caller, if it holds one of the roles and is within its rate. A refused sign-in is recorded. */
  acceptRequest(arrival: RequestHead, token: string | undefined, roles: readonly Role[]): Caller | Promise<Caller> {
    let identified;
    try {
      identified = this.#authenticator.identify(arrival, token);
    } catch (error) {
      return this.#refuse(arrival, undefined, error);
    }
    if (!(identified instanceof Promise)) return this.#allow(arrival, identified, roles);
    return identified.then(
      (caller) => this.#allow(arrival, caller, roles),
      (error: unknown) => this.#refuse(arrival, undefined, error),
    );
  }

  /** Takes a place among the requests in progress, to be given back with `leave`. */
  enter(): void {
    if (this.#inFlight >= this.limits.in_flight) {
      throw new KeywardError("overloaded", `The server already has ${this.limits.in_flight} requests in progress.`);
    }
    this.#inFlight++;
  }

  leave(): void {
    this.#inFlight--;
  }

  async acquireSlot<Result>(caller: Caller, work: () => Promise<Result>): Promise<Result> {
    this.#rates.take(caller);
    this.enter();
    try {
      return await work();
    } finally {
      this.leave();
    }
  }

  #allow(arrival: RequestHead, caller: Caller, roles: readonly Role[]): Caller {
    try {
      this.#rates.take(caller);
      requireRole(caller, roles);
      return caller;
    } catch (error) {
      return this.#refuse(arrival, caller, error);
    }
  }

  #refuse({ socket }: RequestHead, caller: Caller | undefined, error: unknown): never {
    if (error instanceof KeywardError && error.code !== "rate_limited") {
      this.services.audit.noteFailedAuthentication({
        client: caller?.name,
        code: error.code === "forbidden" ? error.code : "unauthenticated",
        reason: error.message,
        address: socket.remoteAddress,
      });
    }
    throw error;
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
