import { expect, test } from "vitest";
import { checkShape } from "../../src/core/shape.js";
import { checkEntries } from "../../src/keychain/entries/check.js";
import { entrySchema } from "../../src/keychain/entries/schema.js";
import { secretWorkloadPaths } from "../../src/keychain/entries/templates.js";
import { EU, entries, parseSettings } from "./support.js";

const complaint = (entry: object) => {
  const [finding] = checkShape(entrySchema, { name: "x", ...entry }).findings ?? [];
  return finding && `${finding.message} ${finding.hint}`;
};

test("a playbook's unknown and unset keys are dropped", () => {
  expect(entries({ name: "x", provider: "vault", owner: "data", region: "", map: null })).toEqual([
    { name: "x", provider: "vault" },
  ]);
});

test.each([
  [{ residancy: "strict" }, "Did you mean `residency`?"],
  [{ Residency: "strict" }, "Did you mean `residency`?"],
  [{ allowedRegions: [EU] }, "Did you mean `allowed_regions`?"],
  [{ "no-broker-fallback": true }, "Did you mean `no_broker_fallback`?"],
  [{ destination: "a.test:1" }, "Did you mean `destinations`?"],
  [{ residency: "strcit" }, "Did you mean `strict`?"],
  [{ value: { env: "HOME" } }, "operator's configuration only"],
  [{ allow_free_code: true }, "operator's configuration only"],
  [{ kind: "gcp_adc" }, "`kind` must be"],
  [{ kind: "secrets" }, "needs `provider`"],
  [{ kind: "oauth2" }, "needs `endpoint`"],
  [{ map: { a: "b" } }, "needs a provider"],
  [
    { kind: "google_id_token", target_audience: "a", service_account_secret: "s", service_account_credential: "c" },
    "only one",
  ],
])("%j is refused", (entry, expected) => {
  expect(complaint(entry)).toContain(expected);
});

test.each([
  [[{ name: "a" }, { name: "a" }], [1, "name"], "Two keychain entries"],
  [[{ name: "a", provider: "vault", map: { k: "{{ x" } }], [0, "map", "k"], ""],
  [
    [
      { name: "a", credential: "b" },
      { name: "b", kind: "bearer", token: "{{ keychain.a.token }}" },
    ],
    [0],
    "a -> b -> a",
  ],
  [[{ name: "a", kind: "bearer", token: "{{ keychain.a.token }}" }], [0], "a -> a"],
  [[{ name: "a", provider: "vault", ref: "{{ keychain.b.path }}" }], [0, "ref"], "audit log"],
  [[{ name: "a", kind: "bearer", token: "{{ keychain[which] }}" }], [0, "token"], "does not name"],
  [[{ name: "a", provider: "vault", allowed_regions: [EU] }], [0, "allowed_regions"], "no `region`"],
])("%j is an error", (written, path, message) => {
  expect(checkEntries(entries(...written))).toEqual([
    { path, message: expect.stringContaining(message), hint: expect.any(String) },
  ]);
});

test("a policy with no region is a warning, unless a reference names one", () => {
  const strict = { provider: "aws", residency: "strict" };
  const written = entries(
    { name: "a", ...strict },
    { name: "b", ref: "eu-west-1:db", ...strict },
    { name: "c", credential: "c" },
  );
  expect(checkEntries(written)).toMatchObject([{ path: [0, "residency"], severity: "warning" }]);
});

test("workload values count as secret when they feed a value, and not when they build a reference", () => {
  const written = entries(
    { name: "a", kind: "static", map: { key: "{{ workload.api.key }}", user: "{{ user }}" }, public: ["user"] },
    { name: "b", kind: "oauth2", endpoint: "{{ url }}", data: { secret: "{{ secret }}", id: "{{ keychain.a.key }}" } },
    { name: "c", provider: "vault", ref: "{{ path }}" },
  );
  expect(secretWorkloadPaths(written)).toEqual([["api", "key"], ["secret"]]);
});

test.each([
  [{ keychain: [{ name: "a", owner: "x" }] }, "Unknown key"],
  [{ keychain: [{ name: "a", value: "v", provider: "vault" }] }, "no `provider`"],
  [{ keychain: [{ name: "a", kind: "static", provider: "vault", map: { k: "db#k" } }] }, "provider` has no effect"],
  [{ keychain: [{ name: "a", provider: "vault", token: "t" }] }, "token` has no effect"],
  [{ rules: [{ match: "vault:**", residency: "strict" }] }, "no home region"],
  [{ rules: [{ match: "secret/db" }] }, "provider type and a glob"],
  [{ brokers: { [EU]: { url: "https://a.test", cert: "c" } } }, "`cert` and `key`"],
  [{ brokers: { [EU]: { url: "http://a.test" } } }, "is plain HTTP"],
  [{ brokers: { [EU]: { url: "https://user:pw@a.test" } } }, "without a user"],
  [{ brokers: { [EU]: { url: "https://a.test", timeout: 0 } } }, "more than 0"],
  [{ brokers: { [EU]: { url: "http://a.test", allow_http: true, timeout: "11m" } } }, /^[^\n]*at most 10m\.$/],
])("the configuration %j is refused", (config, message) => {
  expect(() => parseSettings(config)).toThrow(message);
});

test("brokers come from NoETL's variables when the configuration has none", () => {
  const brokers = (registry: string) =>
    parseSettings({}, [], { NOETL_SECRET_BROKER_REGISTRY: registry, NOETL_SECRET_BROKER_TIMEOUT_SECS: "3" }).brokers;
  expect(brokers('{"EU-West-1": "https://eu.test", "us": ""}')).toEqual({
    [EU]: { url: "https://eu.test", timeout: 3_000, network: expect.anything() },
  });
  expect(() => brokers("eu=https://eu.test")).toThrow(/NOETL_SECRET_BROKER_REGISTRY/i);
});
