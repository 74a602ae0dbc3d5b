import { type ApiSettings, checkApiSettings } from "../api/settings.js";
import type { ClientSettings } from "../auth/clients/settings.js";
import { asKeywardError } from "../core/errors.js";
import { splitReference } from "../core/glob.js";
import type { Finding } from "../core/problems.js";
import { checkEntries } from "../keychain/entries/check.js";
import type { Backends } from "../providers/backend.js";
import { createBackends } from "../providers/index.js";
import { checkRules } from "../residency/check-rules.js";
import type { Settings } from "./schema.js";

/** What is wrong between settings that each have the right shape. Reads no file and makes no call. */
export function crossCheck({ providers, keychain, rules, clients }: Settings, api: ApiSettings): Finding[] {
  const backends = createBackends({ settings: providers, credentials: { get: () => Promise.resolve(undefined) } });
  return [
    ...checkApiSettings(api),
    ...checkEntries(keychain).map((finding) => ({ ...finding, path: ["keychain", ...finding.path] })),
    ...keychain.flatMap(({ provider }, index) => checkProvider(backends, provider, index)),
    ...checkRules(rules, backends),
    ...clients.flatMap((client, index) => checkGrants(backends, client, index)),
  ];
}

function checkProvider(backends: Backends, provider: string | undefined, index: number): Finding[] {
  try {
    if (provider !== undefined) backends.get(provider);
    return [];
  } catch (error) {
    const { message, hint } = asKeywardError(error);
    return [{ path: ["keychain", index, "provider"], message, hint }];
  }
}

function checkGrants(backends: Backends, { allow }: ClientSettings, index: number): Finding[] {
  return allow.flatMap((template, place) => {
    const glob = template.map((part) => (typeof part === "string" ? part : "*")).join("");
    const hint = glob.includes(":") ? backends.patternProblem(...splitReference(glob)) : undefined;
    const message = "The grant can match no secret.";
    return hint === undefined ? [] : [{ severity: "warning", path: ["clients", index, "allow", place], message, hint }];
  });
}
