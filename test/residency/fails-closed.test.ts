import fc from "fast-check";
import { expect, test } from "vitest";
import { revealForTemplate } from "../../src/core/credential.js";
import { ExceptionIndex } from "../../src/residency/exceptions.js";
import { cases } from "../fuzz/support.js";
import { client, entries, failWith, serveAsBroker, testKeychain } from "../keychain/support.js";

/** The places of each region, written out so that the test does not depend on the table that it checks. */
const PLACES: Record<string, string[]> = {
  "eu-west-1": ["in:eu", "in:ie"],
  northeurope: ["in:eu", "in:ie"],
  "eu-west-2": ["in:gb"],
  "us-east-1": ["in:us"],
  dc1: [],
};
const HOME = "eu-west-1";
const REGIONS = Object.keys(PLACES);
const SECRET = "the-strict-secret";

const maybe = <T>(arbitrary: fc.Arbitrary<T>) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const region = fc.constantFrom(...REGIONS);
const places = fc.uniqueArray(fc.constantFrom(...REGIONS, "in:eu", "in:ie", "in:gb", "in:us"), { maxLength: 2 });

/** Each way for the operator to say that acme's secret is strict. At home, the default mount is `eu-kv`. */
const DECLARATIONS: Record<string, (policy: any) => object> = {
  rule: (policy) => ({ rules: [{ match: "vault:eu-kv/acme-*", ...policy }] }),
  "rule in the default form": (policy) => ({ rules: [{ match: "vault:secret/acme-db", ...policy }] }),
  entry: (policy) => ({ keychain: [{ name: "strict", provider: "vault", ref: "acme-db#password", ...policy }] }),
  "templated entry": (policy) => ({ keychain: [{ name: "strict", provider: "vault", ref: "{{ t }}-db", ...policy }] }),
  tenant: ({ residency, no_broker_fallback }) => ({
    rules: [{ match: "vault:secret/{tenant}-db", residency, no_broker_fallback }],
  }),
};

const ownEntry = fc.record({
  provider: fc.constantFrom("vault", "VAULT"),
  ref: fc.constantFrom(
    "acme-db",
    "eu-kv/acme-db",
    "eu-kv/acme-db?version=1",
    "eu-kv/{{ t }}-db#password",
    "{{ path }}",
  ),
  region: maybe(fc.oneof(fc.constant(HOME), region)),
  residency: maybe(fc.constantFrom("none", "advisory", "strict")),
  allowed_regions: maybe(places),
  replicas: maybe(fc.constant([HOME])),
});

const scenarios = fc.record({
  declaration: fc.constantFrom(...Object.keys(DECLARATIONS)),
  allowed: places,
  noBroker: fc.boolean(),
  server: fc.oneof(fc.constant(HOME), region),
  hasBroker: fc.boolean(),
  hasException: fc.boolean(),
  requests: fc.array(
    fc.record({
      own: ownEntry,
      name: fc.constantFrom("own", "own", "wrapper", "copy", "chooser", "strict"),
      client: fc.constantFrom("a", "b"),
      region: fc.option(region, { nil: undefined }),
      inProcess: fc.boolean(),
    }),
    { minLength: 15, maxLength: 15 },
  ),
});

test("no policy, client or spelling gets a strict secret outside its places, unless it is recorded as brokered or excepted", async () => {
  const seen = new Set<string>();
  const property = fc.asyncProperty(scenarios, async (scenario) => {
    const { allowed, noBroker, server, hasBroker, hasException } = scenario;
    const policy = { region: HOME, residency: "strict", allowed_regions: allowed, no_broker_fallback: noBroker };
    const declared: any = DECLARATIONS[scenario.declaration]!(policy);
    const regions = Object.fromEntries(REGIONS.map((each) => [each, { address: `https://${each}.test` }]));
    const config = {
      ...declared,
      providers: { vault: { regions: { ...regions, [HOME]: { ...regions[HOME], mount: "eu-kv" } } } },
      keychain: [...(declared.keychain ?? []), { name: "chooser", provider: "vault", ref: "{{ path }}" }],
    };
    const exception = { id: "1", client: "a", workload: {}, expires_at: "2999-01-01T00:00:00.000Z" } as any;
    const live = {
      tenants: new Map([["acme", { name: "acme", region: HOME, allowed_regions: allowed }]]),
      exceptions: new ExceptionIndex(
        hasException ? ["strict", "chooser", "own"].map((entry) => ({ ...exception, entry })) : [],
      ),
    };
    const home = testKeychain(config, { live });
    const brokers = hasBroker ? { [HOME]: (await serveAsBroker(home, { region: server })).setting } : {};
    const { resolve, records, secrets } = testKeychain({ ...config, region: server, brokers }, { live });
    for (const vault of [secrets, home.secrets]) {
      vault[`https://${HOME}.test eu-kv/acme-db`] = { password: SECRET };
      // Every other Vault is down, which is when a replica would be read.
      for (const path of ["eu-kv/acme-db", "secret/acme-db"]) vault[path] = failWith("provider_unavailable");
    }
    const isInside = (where: string | undefined) =>
      where === HOME || (where !== undefined && [where, ...PLACES[where]!].some((place) => allowed.includes(place)));

    for (const request of scenario.requests) {
      const playbook = entries(
        JSON.parse(JSON.stringify({ name: "own", ...request.own })),
        { name: "wrapper", credential: "own", region: server },
        { name: "copy", kind: "static", map: { copy: "{{ keychain.own | tojson }}" } },
      );
      const caller = client({ name: request.client, region: request.region });
      const workload = { t: "acme", path: "eu-kv/acme-db" };
      const release = await resolve(request.name, {
        entries: playbook,
        caller,
        workload,
        inProcess: request.inProcess,
      }).catch((error) => void seen.add(error.code));
      if (!release) continue;
      expect(JSON.stringify(revealForTemplate(release.credential))).toContain(SECRET);
      const record = records.find(
        ({ request_id, home_region }) => request_id === release.requestId && home_region === HOME,
      );
      expect(record).toMatchObject({ residency: "strict" });
      seen.add(record!.outcome);
      if (isInside(server) && isInside(request.region)) continue;
      expect(noBroker).toBe(false);
      const mayBeExcepted = hasException && request.client === "a" && ["strict", "chooser"].includes(request.name);
      expect([hasBroker && "brokered", mayBeExcepted && "excepted"]).toContain(record!.outcome);
    }
  });
  await fc.assert(property, cases(80));
  expect([...seen]).toEqual(expect.arrayContaining(["allowed", "brokered", "excepted", "residency_violation"]));
});
