import { createHash } from "node:crypto";
import { type JsonObject, mapValues, parseJson, stringifyJson } from "../../core/json.js";
import { Geography } from "../../residency/geography.js";
import { formOf } from "../entries/schema.js";
import type { PolicyDocument } from "../keychain-types.js";
import type { ConfiguredEntry, KeychainSettings } from "../settings.js";

export function policyDocument(settings: KeychainSettings): PolicyDocument {
  const text = stringifyJson({
    // First, since the audit log tells by that which policies have one.
    geography: Geography.with(settings).table,
    region: settings.region ?? null,
    keychain: settings.keychain.map(withoutValues),
    rules: settings.rules,
    brokering: settings.brokering,
    brokers: mapValues(settings.brokers, ({ url }) => new URL(url).origin),
    grants: settings.grants,
  });
  return { document: parseJson(text) as JsonObject, digest: createHash("sha256").update(text).digest("hex") };
}

/** Keys are listed, not left out, so that a new one that holds a secret stays out too. */
function withoutValues(entry: ConfiguredEntry): object {
  const { name, provider, ref, credential, auth, service_account_secret, service_account_credential } = entry;
  const { region, residency, allowed_regions, replicas, no_broker_fallback, destinations, allow_free_code } = entry;
  const form = formOf(entry);
  const map = form === "provider" ? entry.map : undefined;
  return {
    ...{ name, form, provider, map, ref, credential, auth, service_account_secret, service_account_credential },
    ...{
      region,
      residency,
      allowed_regions,
      replicas,
      no_broker_fallback,
      destinations,
      allow_free_code,
      public: entry.public,
    },
  };
}
