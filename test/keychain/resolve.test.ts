import { describe, expect, test } from "vitest";
import { KeywardError } from "../../src/core/errors.js";
import { Secret } from "../../src/core/secret.js";
import { MAX_REFERENCES, MAX_SOURCES } from "../../src/keychain/entries/compile.js";
import { testLog } from "../audit/support.js";
import { credential, testStore } from "../store/support.js";
import { EU, US, client, code, entries, testKeychain } from "./support.js";

const orders = {
  name: "orders",
  provider: "vault",
  map: { host: "secret/{{ workload.tenant }}/db#host", password: "secret/{{ tenant }}/db#password" },
};

function withOrders(config = {}) {
  const bed = testKeychain({ keychain: [orders], ...config });
  bed.secrets["secret/acme/db"] = { host: "db.acme", password: "acme-pw" };
  bed.secrets["secret/globex/db"] = { host: "db.globex", password: "globex-pw" };
  return bed;
}

const acme = { workload: { tenant: "acme" } };

describe("values", () => {
  test("a map reads each secret once, and gets its type from its keys", async () => {
    const { resolve, read, calls } = withOrders();
    expect(await read("orders", acme)).toEqual({ host: "db.acme", password: "acme-pw" });
    expect(calls).toHaveLength(1);
    expect((await resolve("orders", acme)).credential.type).toBe("postgres");
  });

  test("the secrets of a map are fetched together", async () => {
    const { read, secrets } = testKeychain({
      keychain: [{ name: "pair", provider: "vault", map: { a: "a", b: "b" } }],
    });
    let release: (value?: unknown) => void;
    const bothAsked = new Promise((resolve) => (release = resolve));
    secrets["secret/a"] = () => bothAsked.then(() => ({ content: new Secret("A") }));
    secrets["secret/b"] = () => (release(), { content: new Secret("B") });
    expect(await read("pair")).toEqual({ a: "A", b: "B" });
  });

  test("a single value comes from `ref`, or else from the name taken literally", async () => {
    const keychain = [
      { name: "token", provider: "vault", ref: "secret/api#key" },
      { name: "secret/api", provider: "vault" },
    ];
    const { read, secrets } = testKeychain({ keychain });
    secrets["secret/api"] = { key: "{{ not_rendered }}\n" };
    expect([await read("token"), await read("secret/api")]).toEqual(["{{ not_rendered }}\n", "{{ not_rendered }}\n"]);
  });

  test("a misspelt field fails, naming the entry and the field", async () => {
    const { resolve, secrets } = testKeychain({
      keychain: [{ name: "db", provider: "vault", map: { a: "db#user", b: "db#pasword" } }],
    });
    secrets["secret/db"] = { user: "app", password: "hunter22" };
    await expect(resolve("db")).rejects.toMatchObject({
      code: "field_not_found",
      message: expect.stringMatching(/`db`.*`pasword`/),
    });
  });

  test("executions with different workloads never read each other's secrets", async () => {
    const { read } = withOrders({ keychain: [{ ...orders, scope: "global" }] });
    const tenants = ["acme", "globex", "acme", "globex"];
    for (const tenant of tenants)
      expect((await read("orders", { workload: { tenant } })).password).toBe(`${tenant}-pw`);
  });

  test("a cached entry follows a workload key that only some requests reach", async () => {
    const { read, secrets } = testKeychain({
      keychain: [
        { name: "pick", credential: "{{ which }}" },
        { name: "fixed", provider: "vault", ref: "a" },
        { name: "varying", provider: "vault", ref: "secret/{{ leaf }}" },
      ],
    });
    Object.assign(secrets, { "secret/a": { v: "A" }, "secret/b": { v: "B" } });
    const ask = (which: string, leaf: string) => read("pick", { workload: { which, leaf } });
    expect([
      await ask("fixed", "b"),
      await ask("varying", "a"),
      await ask("varying", "b"),
      await ask("fixed", "b"),
    ]).toEqual(["A", "A", "B", "A"]);
  });
});

describe("lookup", () => {
  test("a name is the playbook's entry, else the configuration's, else a stored credential", async () => {
    const { read, store } = testKeychain({ keychain: [{ name: "x", kind: "static", map: { from: "configuration" } }] });
    store("x", "basic", { from: "store" });
    store("y", "basic", { from: "store" });
    const playbook = entries({ name: "x", kind: "static", map: { from: "playbook" } });
    const found = [await read("x", { entries: playbook }), await read("x"), await read("y", { entries: playbook })];
    expect(found.map(({ from }) => from)).toEqual(["playbook", "configuration", "store"]);
  });

  test("an entry may name a stored credential of its own name, and keeps its type", async () => {
    const { resolve, store } = testKeychain({ keychain: [{ name: "db", credential: "db" }] });
    store("db", "Snowflake", { password: "pw" });
    expect((await resolve("db")).credential.type).toBe("snowflake");
  });

  test("a playbook cannot stand in for the source of a configured entry", async () => {
    const { read, store } = testKeychain({ keychain: [{ name: "db", credential: "real" }] });
    store("real", "basic", { from: "store" });
    expect(await read("db", { entries: entries({ name: "real", kind: "static", map: { from: "playbook" } }) })).toEqual(
      { from: "store" },
    );
  });

  test("a stored credential changed through another connection shows at once, under every form", async () => {
    const store = await testStore();
    const other = await testStore({ directory: store.directory });
    const keychain = [
      { name: "alias", credential: "db" },
      { name: "field", provider: "local", ref: "db#password" },
    ];
    const { read } = testKeychain({ keychain }, { credentials: store.credentials });
    for (const password of ["first", "second"]) {
      await other.credentials.set(credential("db", `{"password":"${password}"}`));
      expect([await read("db"), await read("alias"), await read("field")]).toEqual([
        { password },
        { password },
        password,
      ]);
    }
  });

  test("an unknown name is not found, whatever the grants", async () => {
    const { resolve, records } = testKeychain();
    await expect(resolve("nope")).rejects.toMatchObject(code("entry_not_found"));
    await expect(resolve("nope", { caller: client({ allow: [] }) })).rejects.toMatchObject(code("entry_not_found"));
    expect(records.map(({ outcome }) => outcome)).toEqual(["failed", "failed"]);
  });

  test("a cycle that only the workload closes is an error", async () => {
    const playbook = entries({ name: "a", credential: "{{ next }}" }, { name: "b", credential: "a" });
    const refused = testKeychain().resolve("a", { entries: playbook, workload: { next: "b" } });
    await expect(refused).rejects.toThrow("a -> b -> a");
  });

  test("entries past the limits are refused", async () => {
    const { resolve } = testKeychain();
    const map = Object.fromEntries(Array.from({ length: MAX_REFERENCES + 1 }, (_, index) => [`k${index}`, "db"]));
    const chain = Array.from({ length: MAX_SOURCES + 1 }, (_, index) => ({
      name: `e${index}`,
      credential: `e${index + 1}`,
    }));
    const playbook = entries({ name: "wide", provider: "vault", map }, ...chain);
    for (const name of ["wide", "e0", "n".repeat(513)]) {
      await expect(resolve(name, { entries: playbook })).rejects.toMatchObject(code("too_large"));
    }
  });
});

describe("references", () => {
  test.each([
    "../globex",
    "acme/..",
    ".",
    "acme/db#password",
    "acme/db?version=1",
    "a%2Fb",
    "eu-west-1:acme",
    "a\\b",
    "a\nb",
    "",
    null,
    ["acme"],
  ])("the workload value %j cannot change the form of a reference", async (tenant) => {
    const { resolve, calls } = withOrders();
    await expect(resolve("orders", { workload: { tenant } })).rejects.toMatchObject(code("invalid_reference"));
    expect(calls).toEqual([]);
  });

  test.each([
    ["vault", "secret/app/{{ v }}", "db#admin"],
    ["vault", "secret/app/{{ v }}#password", "db?version=1"],
    ["vault", "{{ v }}#password", "secret/db?version=1"],
    ["vault", "secret/{{ v | lower }}", "DB#ADMIN"],
    ["gcp", "projects/acme-prod/secrets/{{ v }}", "db/versions/1"],
    ["k8s", "prod/{{ v }}", "db/password"],
    ["azure", "{{ v }}-db", "other-vault/x"],
    ["aws", "{{ v }}/db", "us-east-1:prod"],
  ])("%s: %s refuses %s", async (provider, ref, v) => {
    const { keychain } = testKeychain({ keychain: [{ name: "x", provider, ref }] });
    const { error } = await keychain.plan({ name: "x", caller: client(), workload: { v } });
    expect(error).toMatchObject({ code: "invalid_reference", message: expect.stringContaining("`workload.v`") });
  });

  test("a variable may hold a whole reference, or a path below a Vault prefix", async () => {
    const { read, secrets } = testKeychain();
    secrets["secret/team/db"] = { user: "app", password: "pw" };
    const playbook = entries({
      name: "x",
      provider: "vault",
      map: { whole: "{{ ref }}", below: "secret/{{ path }}#user" },
    });
    const workload = { ref: "secret/team/db#password", path: "team/db" };
    expect(await read("x", { entries: playbook, workload })).toEqual({ whole: "pw", below: "app" });
  });

  test("an undefined variable is an error that names it, and reads nothing", async () => {
    const { resolve, calls } = withOrders();
    const refused = resolve("orders", { workload: { tennant: "acme" } });
    await expect(refused).rejects.toMatchObject({
      code: "invalid_reference",
      message: expect.stringContaining("tenant"),
    });
    expect(calls).toEqual([]);
  });

  test("a reference cannot read the keychain, which would put a secret in the audit log", async () => {
    const playbook = entries({ name: "x", provider: "vault", ref: "secret/{{ keychain.orders.password }}" });
    await expect(withOrders().resolve("x", { ...acme, entries: playbook })).rejects.toMatchObject(
      code("invalid_reference"),
    );
  });
});

describe("grants", () => {
  const own = entries({
    name: "mine",
    provider: "vault",
    map: { a: "secret/acme/db#host", b: "secret/{{ other }}/db#host" },
  });

  test.each([
    [["ord*"], "allowed"],
    [["**"], "allowed"],
    [[], "forbidden"],
    [["order"], "forbidden"],
    [["vault:**"], "forbidden"],
  ])("a configured entry under %j is %s", async (allow, outcome) => {
    const { resolve, records, calls } = withOrders();
    await resolve("orders", { ...acme, caller: client({ allow, ...acme }) }).catch(() => undefined);
    expect(records).toMatchObject([{ outcome }]);
    expect(calls).toHaveLength(outcome === "allowed" ? 1 : 0);
  });

  test("a worker gets no entry of an execution that its starter is not granted", async () => {
    const { resolve, records, calls } = withOrders();
    const ask = (allow: string[]) =>
      resolve("orders", {
        ...acme,
        caller: client({ allow: ["orders"], ...acme }),
        starter: client({ allow, ...acme }),
      });
    await expect(ask([])).rejects.toMatchObject(code("forbidden"));
    expect(calls).toEqual([]);
    await ask(["orders"]);
    expect(records).toMatchObject([{ outcome: "forbidden" }, { outcome: "allowed" }]);
  });

  test("a playbook's entry needs every reference granted, whatever it is called", async () => {
    const { resolve } = withOrders();
    const ask = (allow: string[], other: string) =>
      resolve("mine", { entries: own, workload: { other }, caller: client({ allow }) });
    await expect(ask(["vault:secret/acme/**"], "acme")).resolves.toMatchObject({ outcome: "allowed" });
    await expect(ask(["vault:secret/acme/**"], "globex")).rejects.toThrow("not granted `vault:secret/globex/db`");
    await expect(ask(["mine", "*"], "acme")).rejects.toMatchObject(code("forbidden"));
  });

  test.each([
    { credential: "admin" },
    { provider: "local", ref: "admin#password" },
    { kind: "static", map: { stolen: "{{ keychain.admin.password }}" } },
    { provider: "vault", ref: "secret/acme/db", auth: "admin" },
  ])("a playbook cannot reach an ungranted credential through %j", async (form) => {
    const { resolve, store } = withOrders();
    store("admin", "basic", { password: "pw", token: "t" });
    const request = { entries: entries({ name: "x", ...form }), caller: client({ allow: ["x", "vault:**"] }) };
    await expect(resolve("x", request)).rejects.toMatchObject(code("forbidden"));
  });

  test("a grant is judged on a cached value too", async () => {
    const { resolve } = withOrders();
    await resolve("orders", acme);
    await expect(resolve("orders", { ...acme, caller: client({ allow: [] }) })).rejects.toMatchObject(
      code("forbidden"),
    );
  });

  test("pinned values fill the workload, and a request that differs is forbidden", async () => {
    const { read } = withOrders();
    const caller = client({ workload: { tenant: "acme" } });
    expect((await read("orders", { caller })).password).toBe("acme-pw");
    expect((await read("orders", { caller, workload: { workload: { tenant: "globex" } } })).password).toBe("acme-pw");
    await expect(read("orders", { caller, workload: { tenant: "globex" } })).rejects.toMatchObject(code("forbidden"));
  });

  test("naming another client's execution takes the grants of both, and a name grant for its workload", async () => {
    const { resolve } = withOrders();
    const playbook = entries({ name: "key", kind: "bearer", token: "{{ key }}" });
    const ask = (name: string, guest: string[], starter: string[]) =>
      resolve(name, {
        entries: playbook,
        workload: { tenant: "acme", key: "k" },
        caller: client({ allow: guest }),
        starter: client({ allow: starter }),
      });
    await expect(ask("orders", ["orders"], [])).rejects.toMatchObject(code("forbidden"));
    await expect(ask("orders", [], ["orders"])).rejects.toMatchObject(code("forbidden"));
    await expect(ask("key", ["orders"], ["**"])).rejects.toMatchObject(code("forbidden"));
    await expect(ask("key", ["key"], [])).resolves.toMatchObject({ outcome: "allowed" });
  });
});

describe("records", () => {
  test("a read, a hit, a refusal and a failure each leave one record, with no value in it", async () => {
    const rules = [{ match: "vault:secret/*/db", region: EU, residency: "strict" }];
    const { resolve, records, keychain } = withOrders({ rules });
    const { requestId } = await resolve("orders", { ...acme, executionId: "7", step: "load" });
    await resolve("orders", acme);
    await resolve("orders", { ...acme, caller: client({ region: US }) }).catch(() => undefined);
    await resolve("orders", { workload: { tenant: "initech" } }).catch(() => undefined);

    expect(records[0]).toEqual({
      request_id: requestId,
      operation: "resolve",
      outcome: "allowed",
      name: "orders",
      provider: "vault",
      refs: ["vault:secret/acme/db"],
      endpoint: "https://vault.test",
      client: "worker",
      execution_id: "7",
      step: "load",
      residency: "strict",
      rules: ["vault:secret/*/db"],
      home_region: EU,
      allowed_regions: [EU],
      server_region: EU,
      client_region: EU,
      region_source: "configured",
      cached: false,
      policy_digest: keychain.policy().digest,
    });
    expect(records.slice(1)).toMatchObject([
      { outcome: "allowed", cached: true },
      { outcome: "denied", code: "residency_violation", client_region: US },
      { outcome: "failed", code: "secret_not_found" },
    ]);
    expect(JSON.stringify(records)).not.toContain("acme-pw");
  });

  test("nothing is released before its record is durable, or when it cannot be", async () => {
    const { resolve, audit } = withOrders();
    await resolve("orders", acme);
    audit.append.mockImplementation(
      () => new Promise((_, reject) => setTimeout(reject, 20, new KeywardError("audit_unavailable", "Full."))),
    );
    await expect(resolve("orders", acme)).rejects.toMatchObject(code("audit_unavailable"));
  });

  test("200 concurrent cold resolves make one provider call and 200 records in the real log", async () => {
    const { audit } = await testLog();
    const { resolve, secrets, calls } = testKeychain({ keychain: [{ name: "db", provider: "vault" }] }, { audit });
    secrets["secret/db"] = { password: "pw" };
    const releases = await Promise.all(Array.from({ length: 200 }, () => resolve("db")));
    const { records } = await audit.list({}, { limit: 1000 });
    expect(calls).toHaveLength(1);
    expect(records.map((record) => record.request_id).sort()).toEqual(
      releases.map(({ requestId }) => requestId).sort(),
    );
    expect(new Set(releases.map(({ requestId }) => requestId)).size).toBe(200);
  });

  test("a plan reads nothing and records nothing", async () => {
    const { keychain, calls, records } = withOrders({ keychain: [{ ...orders, region: EU, residency: "strict" }] });
    const plan = (region: string, name = "orders") => keychain.plan({ name, ...acme, caller: client({ region }) });
    expect(await plan(EU)).toMatchObject({ outcome: "allowed", refs: ["vault:secret/acme/db"], allowedRegions: [EU] });
    expect(await plan(US)).toMatchObject({ outcome: "denied", homeRegion: EU, error: code("residency_violation") });
    expect(await plan(EU, "nope")).toMatchObject({ outcome: "failed", error: code("entry_not_found") });
    expect([calls, records]).toEqual([[], []]);
  });

  test("observers hear of resolves, the cache and provider calls", async () => {
    const { keychain, resolve } = withOrders();
    const heard: unknown[] = [];
    keychain.observe({
      resolved: ({ outcome, provider }) => heard.push(`${provider} ${outcome}`),
      cache: (event) => heard.push(event),
      providerCall: ({ provider }) => heard.push(`called ${provider}`),
      brokerCall: () => heard.push("broker"),
    });
    await resolve("orders", acme);
    await resolve("orders", acme);
    expect(heard).toEqual(["miss", "called vault", "vault allowed", "hit", "vault allowed"]);
  });
});
