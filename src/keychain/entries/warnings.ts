import { asKeywardError } from "../../core/errors.js";
import { GlobIndex } from "../../core/glob-index.js";
import { type JsonObject, isObject, own } from "../../core/json.js";
import type { Finding, Path } from "../../core/problems.js";
import { TENANT } from "../../residency/tenants.js";
import type { ConfiguredEntry, KeychainSettings } from "../settings.js";
import { Compiler } from "./compile.js";
import { secretPatterns } from "./entry-rules.js";
import type { OperatorPolicy } from "./operator-policy.js";
import { STAND_IN } from "./routing.js";
import { templatesOf, workloadReads } from "./templates.js";

/** Where the configuration is valid, but probably does not do what its author meant. */
export function warningsOf(settings: KeychainSettings, operator: OperatorPolicy): Finding[] {
  const findings: Finding[] = [];
  const warn = (path: Path, message: string, hint: string): void =>
    void findings.push({ severity: "warning", path, message, hint });

  const matched = new Set<string>();
  const patterns = new Set<string>();
  for (const [index, entry] of settings.keychain.entries()) {
    const compiler = new Compiler(operator, undefined, standInWorkload(entry));
    try {
      for (const { match } of secretPatterns(entry, operator)) patterns.add(match);
      const { summary, reading, replicas } = compiler.compile({ entry, origin: "configuration" });
      for (const glob of summary.rules) matched.add(glob);
      const unusable = reading && entry.replicas?.find((region) => !replicas.some((one) => one.region === region));
      if (unusable) {
        const hint = "A replica needs settings under the provider's `regions`, and no rule that gives it another home.";
        warn(["keychain", index, "replicas"], `\`${entry.name}\` cannot be read from ${unusable}.`, hint);
      }
    } catch (error) {
      // With a real workload, an entry that reads one may still work.
      const { message, hint } = asKeywardError(error);
      if (compiler.keysRead.size === 0) warn(["keychain", index], message, hint);
    }
  }

  const isReachable = reachableBy(patterns);
  for (const [index, rule] of settings.rules.entries()) {
    for (const glob of [rule.match].flat()) {
      if (glob.startsWith("local:") || matched.has(glob) || isReachable(glob.replace(TENANT, "*"))) continue;
      const hint = "Check its spelling. It still binds the entries of playbooks and peers.";
      warn(["rules", index, "match"], `The rule \`${glob}\` matches no configured entry.`, hint);
    }
  }
  return findings;
}

/** Whether some workload could make one of the entries' patterns name a secret that a rule's glob matches. */
function reachableBy(patterns: ReadonlySet<string>): (glob: string) => boolean {
  const whole = new GlobIndex<true>();
  const starts = new GlobIndex<true>();
  for (const pattern of patterns) whole.add(pattern, true);
  const prefixes = [...patterns].filter((one) => one.includes("*")).map((one) => one.slice(0, one.indexOf("*")));
  for (const prefix of new Set(prefixes)) starts.add(`${prefix}**`, true);
  // A glob that ends in a wildcard matches whatever follows the entry's variable.
  return (glob) => (glob.endsWith("*") ? starts : whole).matching(glob).length > 0;
}

function standInWorkload(entry: ConfiguredEntry): JsonObject {
  const paths = templatesOf(entry).flatMap(({ source }) => workloadReads(source));
  const fill = (object: JsonObject, [key, ...below]: readonly string[]): JsonObject => {
    if (key === undefined) return object;
    const inner = own(object, key);
    return { ...object, [key]: below.length > 0 ? fill(isObject(inner) ? inner : {}, below) : (inner ?? STAND_IN) };
  };
  return paths.reduce(fill, {});
}
