import type { ConfigSource } from "../../config/index.js";
import type { ErrorBody } from "../../core/errors.js";
import type { Log } from "../../core/log.js";
import type { Catalog, Engine } from "../../engine/drivers/engine-types.js";
import type { Plan, Release, ResolveRequest, Resolver } from "../../keychain/resolver-types.js";

// What passes between the server's thread and the engine's.

export interface EngineSide
  extends Pick<Engine, "start" | "retry" | "cancel" | "resume" | "close">, Pick<Catalog, "register"> {
  /** Takes the configuration that the server started with, so that both threads have the same store and keys. */
  open(source: ConfigSource): Promise<void>;
  /** Renews its grants, entry names and hidden files. */
  reload(source: ConfigSource): void;
}

export interface ServerSide extends Pick<Resolver, "recordUse" | "recordRefusedConnection"> {
  plan(request: Omit<ResolveRequest, "signal">): Promise<Omit<Plan, "error"> & { readonly error?: ErrorBody }>;
  resolve(request: Omit<ResolveRequest, "signal">): Promise<Release>;
  log(level: keyof Log, ...entry: Parameters<Log["info"]>): void;
}
