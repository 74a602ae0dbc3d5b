import { createHash } from "node:crypto";
import { mapValues, stringifyJson } from "../../core/json.js";
import { type Pausable, mapPausing } from "../../core/slices.js";
import { Geography } from "../../residency/geography.js";
import { formOf } from "../entries/schema.js";
import type { PolicyDocument } from "../keychain-types.js";
import type { ConfiguredEntry, KeychainSettings } from "../settings.js";

export function* policyDocument(settings: KeychainSettings): Pausable<PolicyDocument> {
  const { region = null, brokering, grants } = settings;
  // The geography is first, since the audit log tells by that which policies have one.
  const head = stringifyJson({ geography: Geography.with(settings).table, region });
  const keychain = (yield* mapPausing(settings.keychain, (entry) => stringifyJson(withoutValues(entry)))).join();
  const rules = (yield* mapPausing(settings.rules, (rule) => stringifyJson(rule))).join();
  const brokers = mapValues(settings.brokers, ({ url }) => new URL(url).origin);
  const tail = stringifyJson({ brokering, brokers, grants });
  const text = `${head.slice(0, -1)},"keychain":[${keychain}],"rules":[${rules}],${tail.slice(1)}`;
  yield;
  return { region, text, digest: createHash("sha256").update(text).digest("hex") };
}

/** Keys are listed, not left out, so that a new one that holds a secret stays out too. */
function withoutValues(entry: ConfiguredEntry): object {
  const { name, provider, ref, credential, auth, service_account_secret, service_account_credential } = entry;
  const { region, residency, allowed_regions, replicas, no_broker_fallback, destinations, allow_free_code } = entry;
  const form = formOf(entry);
  const map = form === "provider" ? entry.map : undefined;
  const source = { provider, map, ref, credential, auth, service_account_secret, service_account_credential };
  const policy = { region, residency, allowed_regions, replicas, no_broker_fallback, destinations, allow_free_code };
  return { name, form, ...source, ...policy, public: entry.public };
}
