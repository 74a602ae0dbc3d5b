import { describe, expect, onTestFinished, test, vi } from "vitest";
import { newKeyPair } from "../../src/core/sealed.js";
import { RuleSet } from "../../src/residency/rule-set.js";
import { CENTRAL, EU, US, client, code, entries, failWith, testKeychain } from "./support.js";

const strict = { region: EU, residency: "strict" };
const regions = { [EU]: { address: "https://eu.test" }, [US]: { address: "https://us.test" } };

/** The plan for a playbook's own entry, on a server in the US. */
function planOwn(config: object, written: object, request = {}) {
  const { keychain } = testKeychain({ region: US, ...config });
  const own = entries({ name: "own", ...written });
  return keychain.plan({ name: "own", entries: own, caller: client({ region: US }), ...request });
}

describe("a configured entry binds the secrets that it names", () => {
  const ARN = "arn:aws:secretsmanager:eu-west-1:123456789012:secret";
  test.each([
    ["vault", "secret/db#password", "db?version=2", "denied"],
    ["vault", "secret/db", "secret/db2", "allowed"],
    ["vault", "secret/{{ tenant }}/db#password", "secret/acme/db#host", "denied"],
    ["vault", "secret/{{ tenant }}/db", "secret/a/b/db", "denied"],
    ["vault", "secret/{{ tenant }}/db", "secret/acme/api", "allowed"],
    ["vault", "secret/{% if live %}prod{% else %}test{% endif %}/db?version={{ v }}", "secret/prod/db", "denied"],
    ["vault", "{{ tenant }}-db", "kv/acme-db", "denied"],
    ["vault", "{{ path }}#password", "kv/anything", "denied"],
    ["aws", "{{ region }}:payroll/{{ tenant }}", "payroll/acme", "denied"],
    ["aws", `${ARN}:db-AbC123`, "db", "denied"],
    ["azure", "acme-kv/{{ tenant }}-db", "ACME-KV/Acme-DB", "denied"],
    ["gcp", "projects/acme/secrets/{{ tenant }}-db", "projects/acme/locations/eu-west-1/secrets/a-db", "denied"],
    ["k8s", "prod/{{ tenant }}/password", "prod/acme/username", "denied"],
  ])("%s: %s, and a playbook's %s is %s", async (provider, configured, ref, outcome) => {
    const keychain = [{ name: "db", provider, ref: configured, ...strict }];
    expect(await planOwn({ keychain }, { provider, ref })).toMatchObject({
      outcome,
      homeRegion: outcome === "denied" ? EU : US,
      rules: outcome === "denied" ? ["keychain:db"] : [],
    });
  });

  test("a playbook cannot move the home, also where the entry leaves it to the server", async () => {
    for (const policy of [strict, { residency: "strict" }]) {
      const keychain = [{ name: "db", provider: "vault", ...policy }];
      const { error } = await planOwn({ keychain }, { provider: "vault", ref: "db", region: CENTRAL });
      expect(error?.message).toContain("by the configured entry `db`");
    }
  });

  test("its destinations bind too, and another entry's waiver does not lift them", async () => {
    const keychain = [
      { name: "db", provider: "vault", destinations: ["db.test:5432"] },
      { name: "open", provider: "vault", ref: "db", destinations: ["db.test:5432"], allow_free_code: true },
    ];
    const own = { provider: "vault", ref: "db" };
    expect((await planOwn({ keychain }, own)).destinations).toContainEqual(["db.test:5432"]);
    expect((await planOwn({ keychain }, own, { forFreeCode: true })).outcome).toBe("forbidden");
    expect((await planOwn({ keychain: [keychain[1]] }, own, { forFreeCode: true })).outcome).toBe("allowed");
  });

  test("a stored credential is bound under its own name and through the provider `local`", async () => {
    const keychain = [{ name: "billing", credential: "raw", ...strict }];
    for (const own of [{ credential: "raw" }, { provider: "local", ref: "raw" }]) {
      expect((await planOwn({ keychain }, own)).outcome).toBe("denied");
    }
  });

  test("a second provider at the same address is no way round it", async () => {
    const providers = { twin: { type: "vault" }, lab: { type: "vault", address: "https://lab.test" } };
    const config = { providers, keychain: [{ name: "db", provider: "vault", ...strict }] };
    expect((await planOwn(config, { provider: "twin", ref: "db" })).outcome).toBe("denied");
    expect((await planOwn(config, { provider: "lab", ref: "db" })).outcome).toBe("allowed");
  });

  test("nor is a configured entry that lets the caller choose", async () => {
    const keychain = [
      { name: "db", provider: "vault", ...strict },
      { name: "any", provider: "vault", ref: "secret/{{ name }}" },
    ];
    expect((await planOwn({ keychain }, { credential: "any" }, { workload: { name: "db" } })).outcome).toBe("denied");
  });

  const db = { name: "db", provider: "vault", ...strict, destinations: ["db.test:5432"] };
  test.each([
    [{ provider: "vault", ref: "db#password" }, "denied", true],
    [{ provider: "vault", ref: "db", destinations: ["other.test:443"] }, "denied", false],
    [{ provider: "vault", ref: "secret/{{ name }}", destinations: ["other.test:443"] }, "denied", false],
    [{ provider: "vault", ref: "db", allow_free_code: true }, "denied", false],
    [{ provider: "vault", ref: "db", residency: "none" }, "allowed", true],
    [{ provider: "vault", ref: "db2" }, "allowed", false],
  ])("another configured entry, %j, is %s abroad, and has its destinations: %s", async (written, outcome, isBound) => {
    const { keychain } = testKeychain({ keychain: [db, { name: "other", ...written }] });
    const request = { name: "other", workload: { name: "db" }, caller: client({ region: US }) };
    const plan = await keychain.plan(request);
    expect([plan.outcome, plan.destinations.flat().includes("db.test:5432")]).toEqual([outcome, isBound]);
    const wrapper = entries({ name: "own", credential: "other", residency: "none" });
    expect((await keychain.plan({ ...request, name: "own", entries: wrapper })).outcome).toBe(outcome);
  });

  const inVault = (map: object) => ({ provider: "vault", map });
  test.each([
    [{ provider: "vault", ref: "app#pay" }, { provider: "vault", ref: "app#pay" }, true],
    [{ provider: "vault", ref: "app#pay" }, { provider: "vault", ref: "app" }, true],
    [{ provider: "vault", ref: "app#pay" }, { provider: "vault", ref: "app#/pay/key" }, true],
    [{ provider: "vault", ref: "app#{{ which }}" }, { provider: "vault", ref: "app#pay" }, true],
    [{ provider: "vault", map: { a: "app#pay", b: "app#id" } }, { provider: "vault", ref: "app#pay" }, true],
    [{ provider: "vault", ref: "app#pay" }, { provider: "vault", ref: "app#chat" }, false],
    [{ provider: "k8s", ref: "prod/app/pay" }, { provider: "k8s", ref: "prod/app/chat" }, false],
    [{ credential: "raw" }, { credential: "raw" }, true],
    [{ credential: "other" }, { provider: "vault", ref: "app" }, true],
    [{ credential: "other" }, { value: "a-setting" }, true],
    [{ provider: "vault", ref: "app#/pay/key" }, { provider: "vault", ref: "app#pay" }, true],
    [{ provider: "vault", ref: "app#/pay/key" }, { provider: "vault", ref: "app#/pay/other" }, false],
    [{ provider: "vault", ref: "app#pay" }, { provider: "vault", ref: "app#*" }, true],
    [{ provider: "vault", ref: "secret/{{ tenant }}#pay" }, { provider: "vault", ref: "app#pay" }, true],
    [inVault({ a: "app#pay", b: "db#password" }), inVault({ a: "app#password" }), false],
    [inVault({ a: "app#pay", b: "db" }), inVault({ a: "app#chat" }), false],
    [inVault({ a: "app#pay" }), inVault({ a: "app#chat", b: "db#pay" }), false],
    [inVault({ a: "app#pay", ssl_ca: "pki#ca" }), inVault({ a: "app#chat", ssl_ca: "pki#ca" }), false],
    [inVault({ a: "app#pay", sslrootcert: "pki#ca" }), inVault({ a: "app#chat", sslrootcert: "pki#ca" }), false],
    [inVault({ a: "app#pay", user: "app#user" }), inVault({ a: "app#chat", user: "app#user" }), false],
    [{ ...inVault({ a: "app#pay", url: "app#url" }), public: ["url"] }, inVault({ url: "app#url" }), false],
    [inVault({ header: "app#pay" }), inVault({ header: "app#pay" }), true],
    [inVault({ database: "app#database" }), inVault({ database: "app#database" }), true],
    [{ value: { env: "PAY" } }, { value: { env: "PAY" } }, true],
    [{ value: { env: "PAY" } }, { value: { env: "CHAT" } }, false],
    [{ value: { file: "pay.key" } }, { values: { token: { file: "./pay.key" } } }, true],
    [{ values: { user: { env: "ME" }, key: { env: "PAY" } } }, { values: { user: { env: "ME" } } }, false],
  ])("the destinations of %j bind the configured entry %j: %s", async (first, second, isBound) => {
    const destinations = ["pay.test:443"];
    const { keychain } = testKeychain({
      providers: { k8s: { server: "https://k8s.test", token: "unused" } },
      keychain: [
        { name: "pay", ...first, destinations },
        { name: "other", ...second },
      ],
    });
    const plan = await keychain.plan({ name: "other", entries: [], caller: client(), forFreeCode: true });
    expect([plan.outcome, plan.destinations]).toEqual(isBound ? ["forbidden", [destinations]] : ["allowed", []]);
  });

  test("an entry is bound by each different policy on its secret, and once by equal ones", async () => {
    const secret = { provider: "vault", ref: "app#pay" };
    const bound = ["a", "a", "b"].map((host, n) => ({
      name: `pay${n}`,
      ...secret,
      destinations: [`${host}.test:443`],
    }));
    const { keychain } = testKeychain({ keychain: [...bound, { name: "other", ...secret }] });
    const plan = await keychain.plan({ name: "other", entries: [], caller: client() });
    expect(plan.destinations).toEqual([["a.test:443"], ["b.test:443"]]);
  });

  test("a setting has the residency of the entry that stands for it", async () => {
    const { resolve } = testKeychain({
      keychain: [
        { name: "billing", credential: "raw", ...strict },
        { name: "raw", value: "a-setting" },
      ],
    });
    await resolve("raw");
    await expect(resolve("raw", { caller: client({ region: US }) })).rejects.toMatchObject(code("residency_violation"));
  });

  test("a variable has the residency of another entry that offers it, unless its entry has its own", async () => {
    const value = { env: "PAY" };
    const keychain = [
      { name: "billing", value, ...strict },
      { name: "again", value },
      { name: "open", value, residency: "none" },
    ];
    const { resolve } = testKeychain({ keychain }, { env: { PAY: "a-setting" } });
    const abroad = { caller: client({ region: US }) };
    await expect(resolve("again", abroad)).rejects.toMatchObject(code("residency_violation"));
    expect((await resolve("open", abroad)).outcome).toBe("allowed");
  });

  test("an entry is not compared with those that read other fields of its secret", async () => {
    const others = Array.from({ length: 50 }, (_, at) => ({
      name: `other${at}`,
      ...inVault({ token: `app#key${at}` }),
      destinations: ["pay.test:443"],
    }));
    const { keychain } = testKeychain({ keychain: [...others, { name: "own", ...inVault({ token: "app#key7" }) }] });
    const matching = vi.spyOn(RuleSet.prototype, "matching");
    onTestFinished(() => matching.mockRestore());
    await keychain.plan({ name: "own", caller: client() });
    expect(matching.mock.results.flatMap(({ value }) => value)).toMatchObject([{ entry: "other7" }]);
  });

  test("an entry that reads its own region's Vault is not bound by one that reads another's", async () => {
    const config = { region: US, providers: { vault: { regions } } };
    const { keychain } = testKeychain({ ...config, keychain: [db, { name: "here", provider: "vault", ref: "db" }] });
    const plan = await keychain.plan({ name: "here", caller: client({ region: US }) });
    expect(plan).toMatchObject({ outcome: "allowed", endpoint: "https://us.test" });
  });

  test("a worker that asks for the stored credential by name is bound", async () => {
    const { resolve, store, records } = testKeychain({ keychain: [{ name: "billing", credential: "raw", ...strict }] });
    store("raw", "generic", { key: "k" });
    await resolve("raw");
    await expect(resolve("raw", { caller: client({ region: US }) })).rejects.toMatchObject(code("residency_violation"));
    expect(records[1]).toMatchObject({ home_region: EU, residency: "strict", rules: ["keychain:billing"] });
  });

  test("one path in two regions' Vaults is two secrets", async () => {
    const keychain = [EU, US].map((region) => ({ name: region, provider: "vault", ref: "db", ...strict, region }));
    const config = { providers: { vault: { regions } }, keychain };
    const own = { provider: "vault", ref: "db" };
    expect(await planOwn(config, own)).toMatchObject({ outcome: "allowed", endpoint: "https://us.test" });
    expect(await planOwn(config, { ...own, region: EU })).toMatchObject({ outcome: "denied" });
    expect(await planOwn({ keychain }, own)).toMatchObject({ outcome: "failed" });
  });

  test("a peer's entry is bound", async () => {
    const { keychain } = testKeychain({
      keychain: [{ name: "db", provider: "vault", ...strict, no_broker_fallback: true }],
    });
    const request = {
      alias: "x",
      worker_public_key_b64: newKeyPair().publicKey,
      expected_entry_region: EU,
      entry: { provider: "vault", ref: "db" },
    };
    await expect(keychain.serveBroker(request, client({ roles: ["peer"], region: US }))).rejects.toMatchObject(
      code("residency_violation"),
    );
  });
});

test.each([
  [{ billing: { type: "vault" } }, "denied"],
  [{ billing: { type: "vault", address: "https://lab.test" } }, "allowed"],
  [{ billing: { type: "vault" }, vault: {} }, "allowed"],
])("with the providers %j, a rule's `provider` leaves the built-in name %s", async (providers, outcome) => {
  const rules = [{ match: "vault:secret/db", provider: "billing", ...strict }];
  expect((await planOwn({ providers, rules }, { provider: "vault", ref: "db" })).outcome).toBe(outcome);
});

test.each([
  ["vault", { mount: "secret" }, { mount: "eu-kv" }, "vault:secret/db", "eu-kv/db"],
  ["azure", { vault: "acme" }, { vault: "acme-eu" }, "azure:acme/d*", "acme-eu/DB"],
  ["gcp", { project: "acme" }, { project: "acme-eu" }, "gcp:projects/acme/secrets/db", "projects/acme-eu/secrets/db"],
])("a rule binds the form that %s gives its reference at home", async (provider, base, atHome, match, ref) => {
  const config = { providers: { [provider]: { ...base, regions: { [EU]: atHome } } }, rules: [{ match, ...strict }] };
  for (const own of [{ ref }, { ref, region: EU }]) {
    expect(await planOwn(config, { provider, ...own })).toMatchObject({ outcome: "denied", rules: [match] });
  }
});

describe("the endpoint that is contacted is the home that was judged", () => {
  test.each(["none", "advisory"])("under `%s`, a home without settings is an error", async (residency) => {
    const { resolve, calls } = testKeychain({
      region: US,
      providers: { vault: { regions: { [US]: {} } } },
      keychain: [{ name: "db", provider: "vault" }],
      rules: [{ match: "vault:secret/db", region: EU, residency }],
    });
    await expect(resolve("db")).rejects.toThrow("has no settings for eu-west-1");
    expect(calls).toEqual([]);
  });

  test("another home is not read from this server's only Vault, unless that is listed for it", async () => {
    const config = {
      region: US,
      keychain: [{ name: "db", provider: "vault", region: EU, residency: "advisory" }],
    };
    const unlisted = testKeychain(config);
    await expect(unlisted.resolve("db")).rejects.toThrow("has no settings for eu-west-1");
    expect(unlisted.calls).toEqual([]);
    const listed = testKeychain({ ...config, providers: { vault: { regions: { [EU]: {} } } } });
    listed.secrets["secret/db"] = { user: "u", password: "pw" };
    expect(await listed.read("db")).toEqual({ user: "u", password: "pw" });
  });

  test.each([
    ["db", "failed"],
    ["acme-eu/db", "allowed"],
  ])("Azure's default vault serves no other home: %s is %s", async (ref, outcome) => {
    const { keychain } = testKeychain({
      region: US,
      providers: { azure: { vault: "acme-us" } },
      keychain: [{ name: "db", provider: "azure", ref, region: EU }],
    });
    expect((await keychain.plan({ name: "db", caller: client({ region: US }) })).outcome).toBe(outcome);
  });

  test("AWS needs no settings to reach a home of its own", async () => {
    const config = { providers: { aws: { regions: { [US]: {} } } } };
    expect(await planOwn(config, { provider: "aws", ref: "db", region: EU })).toMatchObject({
      outcome: "allowed",
      endpoint: "https://secretsmanager.eu-west-1.amazonaws.com",
    });
  });

  test("a reference cannot name another vault than its home's, and one that names a region's vault has that home", async () => {
    const azure = { regions: { westeurope: { vault: "acme-eu" }, [US]: { vault: "acme-us" } } };
    const plan = (own: object) => planOwn({ providers: { azure } }, { provider: "azure", ...own });
    expect((await plan({ ref: "acme-us/db", region: "westeurope" })).error).toMatchObject(code("invalid_reference"));
    expect(await plan({ ref: "acme-eu/db", region: "westeurope" })).toMatchObject({ outcome: "allowed" });
    expect(await plan({ ref: "acme-eu/db" })).toMatchObject({ homeRegion: "westeurope" });
  });

  test("neither `allowed_regions` nor a playbook's `replicas` causes a read of the operator's secret elsewhere", async () => {
    const { resolve, secrets, calls } = testKeychain({
      providers: { vault: { regions } },
      keychain: [{ name: "api", provider: "vault", ...strict, allowed_regions: [US] }],
    });
    secrets["https://eu.test secret/api"] = failWith("provider_unavailable");
    secrets["https://us.test secret/api"] = { key: "another secret" };
    const own = entries({ name: "own", provider: "vault", ref: "api", replicas: [US] });
    for (const name of ["api", "own"]) {
      await expect(resolve(name, { entries: own })).rejects.toMatchObject(code("provider_unavailable"));
    }
    expect(calls.map(({ address }) => address)).not.toContain("https://us.test");
  });
});

describe("a value that the caller chose needs a grant for what it names", () => {
  const keychain = [
    { name: "db", provider: "vault", ref: "secret/{{ tenant }}/db" },
    { name: "url", kind: "static", map: { url: "{{ keychain.db }}" } },
    { name: "login", credential: "{{ tenant }}_login" },
    { name: "b_login", provider: "vault" },
    { name: "staged", provider: "vault", ref: "secret/{{ stage | default('prod') }}/db" },
  ];
  const b = { tenant: "b" };
  test.each([
    ["db", ["db", "vault:secret/a/**"], {}, "forbidden"],
    ["db", ["db", "vault:secret/b/**"], {}, "allowed"],
    ["db", ["db"], { tenant_id: "a" }, "forbidden"],
    ["db", ["db"], b, "allowed"],
    ["url", ["url"], {}, "forbidden"],
    ["url", ["url"], b, "allowed"],
    ["login", ["login"], {}, "forbidden"],
    ["login", ["login", "b_login"], {}, "allowed"],
    ["staged", ["staged"], {}, "allowed"],
  ])("%s under %j, pinned to %j, is %s", async (name, allow, workload, outcome) => {
    const plan = await testKeychain({ keychain }).keychain.plan({
      name,
      workload: b,
      caller: client({ allow, workload }),
    });
    expect(plan.outcome).toBe(outcome);
    if (plan.error) expect(plan.error.hint).toContain("pin `tenant`");
  });
});

describe("places", () => {
  const adequate = { regions: { dc1: "ch" }, jurisdictions: { adequate: ["in:eea", "IN:CH"] } };
  test.each([
    ["in:eu", "northeurope", "allowed"],
    ["in:eu", "eu-west-2", "denied"],
    ["in:eu", "eu-central-2", "denied"],
    ["in:eu", "dc2", "denied"],
    ["dc2", "dc2", "allowed"],
    ["in:gb", "uksouth", "allowed"],
    ["in:adequate", "dc1", "allowed"],
    ["in:adequate", "norwayeast", "allowed"],
    ["in:nowhere", EU, "failed"],
  ])("allowed in %s, a client in %s is %s", async (place, region, outcome) => {
    const own = { provider: "vault", ...strict, allowed_regions: [place] };
    expect((await planOwn({ region: EU, ...adequate }, own, { caller: client({ region }) })).outcome).toBe(outcome);
  });

  test("a record has the places that all declarations share, and marks a release that left the country", async () => {
    const { resolve, secrets, records } = testKeychain({
      keychain: [{ name: "db", provider: "vault", allowed_regions: ["in:de", "in:gb", "europe-west9"], region: EU }],
      rules: [{ match: "vault:**", region: EU, allowed_regions: ["in:eu"] }],
    });
    secrets["secret/db"] = { password: "pw" };
    for (const region of ["northeurope", "eastus", undefined]) await resolve("db", { caller: client({ region }) });
    expect(records[0]?.allowed_regions).toEqual([EU, "in:de", "europe-west9"]);
    expect(records.map(({ crossing }) => crossing)).toEqual([undefined, true, true]);
  });
});
