import type { SecretVersion } from "../../audit/record.js";
import type { Credential, SecretMap } from "../../core/credential.js";
import { mapValues } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import type { CompiledEntry } from "../entries/compiled-entry.js";

/** A value that has been read and is not yet released, with what its record should say. */
export interface ResolvedValue {
  readonly value: Secret | SecretMap;
  /** What its backend or store calls it. */
  readonly type?: string | undefined;
  readonly expiresAt?: number | undefined;
  readonly cached: boolean;
  readonly stale?: boolean | undefined;
  readonly versions?: readonly SecretVersion[] | undefined;
  /** Set when it came from elsewhere than the endpoint of its entry. */
  readonly endpoint?: string | undefined;
  readonly replicaRegion?: string | undefined;
  readonly publicKeys?: readonly string[];
  readonly ingredients?: readonly Credential[];
  readonly tokenIds?: readonly string[];
  /** Limits that a broker added. */
  readonly destinations?: Credential["destinations"];
}

/** The first type for which the credential has one key of each list. */
const TYPES_BY_KEYS: readonly (readonly [type: string, ...keys: string[][]])[] = [
  ["snowflake", ["sf_account", "warehouse"]],
  ["nats", ["nats_url"]],
  ["postgres", ["db_host", "host"], ["db_password", "password", "db_name", "database", "dbname"]],
  ["postgres", ["db_user"], ["db_password"]],
  ["basic", ["username", "user"], ["password"]],
  ["bearer", ["token", "access_token", "bearer_token"]],
  ["api_key", ["api_key"]],
];

export function credentialOf(compiled: CompiledEntry, resolved: ResolvedValue): Credential {
  const { destinations, mappedKeys } = compiled.summary;
  return {
    name: compiled.entry.name,
    type: resolved.type ?? inferType(resolved.value),
    value: resolved.value,
    publicKeys: resolved.publicKeys ? [...publicKeysOf(compiled), ...resolved.publicKeys] : publicKeysOf(compiled),
    destinations: resolved.destinations ? [...destinations, ...resolved.destinations] : destinations,
    expiresAt: resolved.expiresAt,
    ingredients: resolved.ingredients,
    mappedKeys,
    tokenIds: resolved.tokenIds,
  };
}

/** A derived value lives no longer than its sources, and carries their limits. */
export function derive(own: ResolvedValue, sources: readonly ResolvedValue[]): ResolvedValue {
  if (sources.length === 0) return own;
  const all = [own, ...sources];
  return {
    ...own,
    expiresAt: earliest(all),
    cached: all.every(({ cached }) => cached),
    stale: all.some(({ stale }) => stale),
    versions: all.flatMap(({ versions = [] }) => versions),
    replicaRegion: all.find(({ replicaRegion }) => replicaRegion)?.replicaRegion,
    destinations: all.flatMap(({ destinations = [] }) => destinations),
    tokenIds: all.flatMap(({ tokenIds = [] }) => tokenIds),
    ingredients: all.flatMap(({ ingredients = [] }) => ingredients),
  };
}

export function earliest(values: readonly { readonly expiresAt?: number | undefined }[]): number | undefined {
  const time = values.reduce((soonest, { expiresAt = Infinity }) => Math.min(soonest, expiresAt), Infinity);
  return time === Infinity ? undefined : time;
}

/** Several fields under one key of a map become one JSON object. */
export function asOneSecret(value: Secret | SecretMap): Secret {
  return value instanceof Secret ? value : Secret.fromJson(mapValues(value, (field) => field.revealJson()));
}

/** A playbook cannot unmask the operator's entry or a stored credential by pointing at it. */
export function publicKeysOf({ entry, origin, form, base }: CompiledEntry): readonly string[] {
  if (form !== "credential" || !base) return entry.public ?? [];
  return (origin === "playbook" ? undefined : entry.public) ?? publicKeysOf(base);
}

function inferType(value: Secret | SecretMap): string | undefined {
  if (value instanceof Secret) return undefined;
  return TYPES_BY_KEYS.find(([, ...lists]) =>
    lists.every((keys) => keys.some((key) => Object.hasOwn(value, key))),
  )?.[0];
}
