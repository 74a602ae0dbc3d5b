import fc from "fast-check";
import { expect, test } from "vitest";
import { type Policy, type Situation, decide } from "../../src/residency/decide.js";
import { builtInGeography as geography } from "../../src/residency/geography.js";
import { combine } from "../../src/residency/rules.js";
import { modes } from "../../src/residency/settings.js";

const region = fc.constantFrom("eu", "uk", "us");
const regions = fc.uniqueArray(region);
const maybe = <T>(arbitrary: fc.Arbitrary<T>) => fc.option(arbitrary, { nil: undefined });
const options = { seed: 4, numRuns: 5_000 };

const situations = fc.record<Situation>({
  serverRegion: maybe(region),
  clientRegion: maybe(region),
  sealed: fc.boolean(),
  callerIsPeer: fc.boolean(),
  brokering: fc.boolean(),
  brokers: regions,
});

const policies = fc
  .record({ mode: fc.constantFrom(...modes), home: region, others: regions, noBrokerFallback: fc.boolean() })
  .map(({ others, ...policy }): Policy => ({
    ...policy,
    homeIsNamed: true,
    places: [],
    domestic: new Set(),
    allowed: [policy.home, ...others],
  }));

/** The table of docs/residency.md, row by row. */
function byTheTable({ mode, home, allowed, noBrokerFallback }: Policy, s: Situation) {
  const [S, C] = [s.serverRegion, s.clientRegion].map((place) => allowed.some((each) => each === place));
  const rows: [boolean | undefined, string][] = [
    [mode === "none", "allowed"],
    [S && C, "allowed"],
    [mode === "advisory", "advisory"],
    [noBrokerFallback || !s.brokering || !s.sealed, "denied"],
    [S && s.callerIsPeer, "brokered serve"],
    [!S && s.brokers.some((each) => each === home) && !s.callerIsPeer, "brokered ask"],
    [true, "denied"],
  ];
  return rows.find(([applies]) => applies)?.[1];
}

test("the decision is the table's, and every outcome occurs", () => {
  const seen = new Set();
  const property = fc.property(policies, situations, (policy, situation) => {
    const decision = decide(policy, situation);
    const spelt = "role" in decision ? `brokered ${decision.role}` : decision.outcome;
    seen.add(spelt);
    expect(spelt).toBe(byTheTable(policy, situation));
  });
  fc.assert(property, options);
  expect(seen.size).toBe(5);
});

test("no entry and no further rule can loosen a rule", () => {
  const declared = fc.record({
    residency: maybe(fc.constantFrom(...modes)),
    allowed_regions: maybe(regions),
    no_broker_fallback: maybe(fc.boolean()),
  });
  const clause = (rule: object) => ({ id: "0", label: "vault:**", rule: { region: "eu", ...rule } });
  const property = fc.property(declared, declared, declared, (rule, another, entry) => {
    fc.pre((rule.residency ?? "none") !== "none");
    const alone = combine({}, [clause(rule)], "eu", { serverRegion: "us", geography });
    const together = combine(entry, [clause(another), clause(rule)], "eu", { serverRegion: "us", geography });
    expect(modes.indexOf(together.mode)).toBeGreaterThanOrEqual(modes.indexOf(alone.mode));
    expect(alone.allowed).toEqual(expect.arrayContaining([...together.allowed]));
    expect(together.noBrokerFallback || !alone.noBrokerFallback).toBe(true);
  });
  fc.assert(property, options);
});
