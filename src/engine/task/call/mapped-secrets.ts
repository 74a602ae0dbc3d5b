import type { CarriedCredential, Credential } from "../../../core/credential.js";
import { own } from "../../../core/json.js";
import { Secret } from "../../../core/secret.js";

/**
 * The secrets that a playbook's `map` read, each with the fields that it gave, under their own names.
 * So a TLS setting counts only for the secret that has it, and only if that secret calls it one.
 */
export function mappedSecrets(credential: Credential): CarriedCredential[] {
  const { value, mappedKeys = [] } = credential;
  if (value instanceof Secret) return [];
  const secrets = new Map<string, Map<string, Secret>>();
  for (const { key, parent, field = "" } of mappedKeys) {
    const secret = own(value, key);
    if (secret) secrets.set(parent, (secrets.get(parent) ?? new Map<string, Secret>()).set(field, secret));
  }
  return Array.from(secrets.values(), (fields) => {
    // A lone field stands by itself, as under `ref`, since it may be a connection string.
    const [only, another] = fields.values();
    return { ...credential, value: only && !another ? only : Object.fromEntries(fields), isComposed: true };
  });
}
