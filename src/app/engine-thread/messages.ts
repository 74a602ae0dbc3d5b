import type { ConfigSource } from "../../config/index.js";
import type { Credential } from "../../core/credential.js";
import type { ErrorBody } from "../../core/errors.js";
import { mapValues } from "../../core/json.js";
import type { Log } from "../../core/log.js";
import { Secret } from "../../core/secret.js";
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
  resolve(request: Omit<ResolveRequest, "signal">): Promise<PackedRelease>;
  log(level: keyof Log, ...entry: Parameters<Log["info"]>): void;
}

export interface PackedRelease extends Omit<Release, "credential"> {
  readonly credential: PackedCredential;
}

interface PackedCredential extends Omit<Credential, "value" | "ingredients"> {
  readonly value: PackedSecret | Record<string, PackedSecret>;
  readonly ingredients?: readonly PackedCredential[];
}

type PackedSecret = [bytes: Uint8Array, structured: boolean];

/** A `Secret` hides its bytes from every serialiser, that of threads too. */
export function pack({ value, ingredients, ...facts }: Credential): PackedCredential {
  // A copy, since a buffer may be a slice of a pool that would be sent whole.
  const packSecret = (secret: Secret): PackedSecret => [new Uint8Array(secret.reveal()), secret.structured];
  return {
    ...facts,
    value: value instanceof Secret ? packSecret(value) : mapValues(value, packSecret),
    ingredients: ingredients?.map(pack),
  };
}

export function unpack({ value, ingredients, ...facts }: PackedCredential): Credential {
  return {
    ...facts,
    value: Array.isArray(value) ? new Secret(...value) : mapValues(value, (packed) => new Secret(...packed)),
    ingredients: ingredients?.map(unpack),
  };
}
