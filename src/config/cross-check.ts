import { type ApiSettings, checkApiSettings } from "../api/settings.js";
import type { ClientSettings } from "../auth/clients/settings.js";
import { asKeywardError } from "../core/errors.js";
import { splitReference } from "../core/glob.js";
import { type Finding, isError } from "../core/problems.js";
import { checkSchedules } from "../engine/schedules/settings.js";
import { checkEntries } from "../keychain/entries/check.js";
import { referenceKeys } from "../keychain/entries/templates.js";
import type { ConfiguredEntry } from "../keychain/settings.js";
import type { Backends } from "../providers/backend.js";
import { createBackends } from "../providers/index.js";
import { PlaceChecker } from "../residency/check-places.js";
import { checkRules } from "../residency/check-rules.js";
import { Geography } from "../residency/geography.js";
import type { Settings } from "./schema.js";

/** What is wrong between settings that each have the right shape. Reads no file and makes no call. */
export function crossCheck(settings: Settings, api: ApiSettings): Finding[] {
  const { providers, keychain, clients } = settings;
  const backends = createBackends({ settings: providers, credentials: { get: () => Promise.resolve(undefined) } });
  return [
    ...checkApiSettings(api),
    ...checkEntries(keychain).map((finding) => ({ ...finding, path: ["keychain", ...finding.path] })),
    ...keychain.flatMap(({ provider }, index) => checkProvider(backends, provider, index)),
    ...checkRules(settings, backends),
    ...checkPlaces(settings),
    ...checkChoices(settings),
    ...checkSchedules(settings.schedules, api.clients),
    ...clients.flatMap((client, index) => checkGrants(backends, client, index)),
  ];
}

function checkPlaces(settings: Settings): Finding[] {
  const { region, keychain, rules, brokers, clients } = settings;
  const checker = new PlaceChecker(Geography.with(settings), new Set([region, ...Object.keys(brokers)]));
  return [
    ...checker.additions(settings),
    ...checker.region(region, ["region"]),
    ...keychain.flatMap((entry, index) => checker.policy(entry, ["keychain", index])),
    ...rules.flatMap((rule, index) => checker.policy(rule, ["rules", index])),
    ...Object.keys(brokers).flatMap((name) => checker.region(name, ["brokers", name])),
    ...clients.flatMap((client, index) =>
      checker.region(literal(client.region)?.toLowerCase(), ["clients", index, "region"]),
    ),
  ];
}

/** A client that is granted a templated entry, and can supply no value for it, is forbidden on every request. */
function checkChoices({ keychain, clients }: Settings): Finding[] {
  const entries = new Map(keychain.map((entry) => [entry.name, entry]));
  return clients.flatMap(({ allow, workload }, index) => {
    const hasReferences = allow
      .flat()
      .some((part) => typeof part === "string" && (part === "**" || part.includes(":")));
    return (hasReferences ? [] : allow).flatMap((template, place): Finding[] => {
      const entry = entries.get(literal(template) ?? "");
      const key =
        entry && isValid(entry) ? referenceKeys(entry).find((one) => one && !Object.hasOwn(workload, one)) : undefined;
      if (key === undefined) return [];
      const message = `The entry reads \`workload.${key}\`, which this client has neither pinned nor a reference grant for.`;
      const hint = `Pin \`${key}\` under the client's \`workload\`, or add the references that it may choose to \`allow\`.`;
      return [{ severity: "warning", path: ["clients", index, "allow", place], message, hint }];
    });
  });
}

function isValid(entry: ConfiguredEntry): boolean {
  return !checkEntries([entry]).some(isError);
}

/** The text of a setting that no claim fills. */
function literal(template: ClientSettings["region"]): string | undefined {
  const [text] = template ?? [];
  return template?.length === 1 && typeof text === "string" ? text : undefined;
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
