import { type Json, mapValues } from "./json.js";
import { Secret } from "./secret.js";

export type SecretMap = Readonly<Record<string, Secret>>;

/** The keys under which a credential gives a certificate authority. */
export const AUTHORITY_KEYS: readonly string[] = ["ssl_ca", "tls_ca", "ca_cert"];

/** What a keychain entry resolves to. */
export interface Credential {
  readonly name: string;
  /** How `auth:` applies it, in lower case: `postgres`, `bearer`, `basic` and so on. */
  readonly type: string | undefined;
  readonly value: Secret | SecretMap;
  /** Keys that the entry declares safe to show. */
  readonly publicKeys: readonly string[];
  /** One list from each entry and rule that limits where it may go. A destination must be in all of them. */
  readonly destinations: readonly (readonly string[])[];
  /** The entries that its templates read. They are masked with it, and never go into a reply. */
  readonly ingredients?: readonly Credential[];
  /** Set when a playbook's own entry chose the secrets that it was read from. Empty for a single reference. */
  readonly mappedKeys?: readonly MappedKey[] | undefined;
  /** Digests of the tokens in it that keyward minted, for `refusedTokens`. */
  readonly tokenIds?: readonly string[];
  /** In milliseconds since the epoch. */
  readonly expiresAt?: number;
}

/** Where one key of a `map` was read. */
export interface MappedKey {
  readonly key: string;
  /** The same for the fields of one object in one secret. */
  readonly parent: string;
  /** The secret's own name for it. Undefined for a whole secret. */
  readonly field: string | undefined;
}

/** A credential whose value a connection carries. */
export interface CarriedCredential extends Credential {
  /** The playbook chose its keys or its secrets, and so could have put any value in it. */
  readonly isComposed?: boolean;
}

/** The credential as a template sees it, and as the `data` of a reply. Print it with `stringifyJson`. */
export function revealForTemplate({ value }: Credential): Json {
  return value instanceof Secret ? value.revealJson() : mapValues(value, (secret) => secret.revealJson());
}
