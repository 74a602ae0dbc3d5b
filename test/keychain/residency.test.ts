import { describe, expect, test } from "vitest";
import { OperatorPolicy } from "../../src/keychain/entries/operator-policy.js";
import { judgeUnder } from "../../src/keychain/records/what-if.js";
import { createBackends } from "../../src/providers/index.js";
import { checkRules } from "../../src/residency/check-rules.js";
import { CENTRAL, EU, US, client, code, entries, parseSettings, testKeychain } from "./support.js";

const strict = { region: EU, residency: "strict" };
const rule = { match: "vault:secret/db", ...strict };

function withDb(config = {}, entry = {}) {
  const bed = testKeychain({ keychain: [{ name: "db", provider: "vault", ...entry }], ...config });
  bed.secrets["secret/db"] = { password: "pw" };
  const outcome = async (written: object, region = bed.settingsOf(config).region) =>
    (await bed.keychain.plan({ name: "x", entries: entries({ name: "x", ...written }), caller: client({ region }) }))
      .outcome;
  return { ...bed, outcome };
}

/** One Vault that is listed for every home. */
const providers = { vault: { regions: { [EU]: {}, [CENTRAL]: {}, [US]: {} } } };

describe("an entry's policy", () => {
  test("a strict secret is refused abroad with no provider call and one record", async () => {
    const { resolve, calls, records } = withDb({ region: US }, strict);
    await expect(resolve("db")).rejects.toThrow(
      "credential 'db' is region-locked to 'eu-west-1'; this server is in 'us-east-1'",
    );
    expect([calls, records]).toMatchObject([[], [{ outcome: "denied" }]]);
  });

  test("an advisory secret is released abroad, and recorded as a violation", async () => {
    const { resolve, records } = withDb({ region: US, providers }, { region: EU, residency: "advisory" });
    expect(await resolve("db")).toMatchObject({ outcome: "advisory", region: EU, confinedTo: undefined });
    expect(records).toMatchObject([{ outcome: "advisory" }]);
  });

  test("regions compare without regard to case", async () => {
    const { resolve } = withDb({ region: "EU-Central-1", providers }, { ...strict, allowed_regions: ["eu-CENTRAL-1"] });
    expect(await resolve("db")).toMatchObject({ outcome: "allowed", confinedTo: [EU, CENTRAL] });
  });

  test("strict with no region never fails open", async () => {
    await expect(withDb({ region: undefined }, { residency: "strict" }).resolve("db")).rejects.toMatchObject(
      code("residency_violation"),
    );
    const { resolve } = withDb({}, { residency: "strict", allowed_regions: [US] });
    for (const region of [US, undefined]) {
      await expect(resolve("db", { caller: client({ region }) })).rejects.toMatchObject(code("residency_violation"));
    }
  });

  test("a cached value is refused to a caller abroad, and to all once a new rule forbids it", async () => {
    const { resolve, keychain, reconfigure, calls } = withDb({}, strict);
    await resolve("db");
    await expect(resolve("db", { caller: client({ region: US }) })).rejects.toMatchObject(code("residency_violation"));
    const before = keychain.policy().digest;
    await reconfigure({ keychain: [{ name: "db", provider: "vault" }], rules: [{ ...rule, region: US }] });
    await expect(resolve("db")).rejects.toMatchObject(code("residency_violation"));
    expect(calls).toHaveLength(1);
    expect(keychain.policy().digest).not.toBe(before);
  });

  test("it covers `credential` entries, and a stored credential cannot shadow a strict entry", async () => {
    const { resolve, store } = testKeychain({ region: US, keychain: [{ name: "db", ...strict }] });
    store("db", "basic", { password: "pw" });
    await expect(resolve("db")).rejects.toMatchObject(code("residency_violation"));
  });

  test("the region that is judged is the region that is contacted", async () => {
    const { outcome } = withDb({ region: US });
    const arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:db-AbC123";
    expect(await outcome({ provider: "aws", ref: arn, residency: "strict" })).toBe("denied");
    expect(await outcome({ provider: "aws", ref: "eu-west-1:db", residency: "strict", region: US })).toBe("failed");
    expect(await outcome({ provider: "aws", map: { a: arn, b: "us-east-1:db" }, residency: "strict" })).toBe("failed");
  });

  test("a strict entry does not fall back on a provider's default settings", async () => {
    const { resolve, calls } = withDb({ providers: { vault: { regions: { [US]: {} } } } }, strict);
    await expect(resolve("db")).rejects.toMatchObject(code("invalid_config"));
    expect(calls).toEqual([]);
  });
});

describe("rules", () => {
  test.each([
    { provider: "vault", ref: "secret/db#password" },
    { provider: "vault", ref: "db?version=2" },
    { provider: "vault", ref: "db", residency: "none" },
    { provider: "vault", ref: "db", residency: "advisory", region: EU, allowed_regions: [US] },
    { provider: "vault", map: { harmless: "other", db: "db" } },
    { credential: "db", region: US },
    { kind: "static", map: { copy: "{{ keychain.db }}" } },
  ])("a playbook cannot loosen a rule with %j", async (written) => {
    expect(await withDb({ region: US, rules: [rule] }).outcome(written)).toBe("denied");
  });

  test("a playbook cannot move a secret's home", async () => {
    const { resolve } = withDb({ region: US, rules: [rule] });
    const moved = entries({ name: "x", provider: "vault", ref: "db", region: US });
    await expect(resolve("x", { entries: moved })).rejects.toThrow(
      "by the rule `vault:secret/db`, but 'us-east-1' by the entry",
    );
  });

  test("a playbook can tighten a rule, and so can another rule", async () => {
    const generous = { ...rule, allowed_regions: [CENTRAL] };
    const { outcome } = withDb({ region: CENTRAL, providers, rules: [generous] });
    expect(await outcome({ provider: "vault", ref: "db" })).toBe("allowed");
    expect(await outcome({ provider: "vault", ref: "db", ...strict })).toBe("denied");
    const both = withDb({ region: CENTRAL, rules: [generous, { ...rule, match: ["aws:x", "vault:**"] }] });
    expect(await both.outcome({ provider: "vault", ref: "db" })).toBe("denied");
  });

  test("a rule for one configured provider leaves the others alone", async () => {
    const { outcome } = withDb({
      region: US,
      providers: { lab: { type: "vault" } },
      rules: [{ ...rule, provider: "vault" }],
    });
    expect([await outcome({ provider: "vault", ref: "db" }), await outcome({ provider: "lab", ref: "db" })]).toEqual([
      "denied",
      "allowed",
    ]);
  });

  test("a rule binds a stored credential", async () => {
    const { resolve, store } = testKeychain({ region: US, rules: [{ ...rule, match: "local:db" }] });
    store("db", "basic", { password: "pw" });
    await expect(resolve("db")).rejects.toMatchObject(code("residency_violation"));
  });

  test("rules are matched again once the home has changed the reference", async () => {
    const providers = { vault: { regions: { [EU]: { mount: "eu" } } } };
    const rules = [
      { match: "vault:secret/db", region: EU },
      { ...rule, match: "vault:eu/**" },
    ];
    const { keychain } = withDb({ region: US, providers, rules });
    const plan = await keychain.plan({ name: "db", caller: client({ region: US }) });
    expect(plan).toMatchObject({ outcome: "denied", refs: ["vault:eu/db"], rules: ["vault:secret/db", "vault:eu/**"] });
  });

  test("naming the rule's region does not route around the rule", async () => {
    const { outcome } = withDb({
      region: US,
      providers: { vault: { regions: { [EU]: { mount: "eu" } } } },
      rules: [rule],
    });
    expect(await outcome({ provider: "vault", ref: "db", region: EU })).toBe("denied");
  });

  test.each([
    ["azure:Acme-KV/DB", "azure", "ACME-kv/Db"],
    ["aws:db", "aws_sm", "arn:aws:secretsmanager:eu-west-1:123456789012:secret:db-AbC123"],
  ])("%s binds another spelling", async (match, provider, ref) => {
    expect(await withDb({ region: US, rules: [{ ...rule, match }] }).outcome({ provider, ref })).toBe("denied");
  });

  test("a project number is refused only while its provider has rules", async () => {
    const written = { provider: "gcp", ref: "projects/123456/secrets/db" };
    expect(await withDb({ rules: [rule] }).outcome(written)).toBe("allowed");
    expect(await withDb({ rules: [{ ...rule, match: "gcp:projects/acme-prod/**" }] }).outcome(written)).toBe("failed");
  });
});

describe("warnings and the policy document", () => {
  const tenants = { name: "db", provider: "vault", ref: "secret/{{ workload.tenant }}/db", ...strict };
  const warnings = (...matches: string[]) =>
    testKeychain({ keychain: [tenants], rules: matches.map((match) => ({ ...rule, match })) })
      .keychain.warnings()
      .map(({ message }) => message);

  test("a rule that matches no entry is pointed out, whatever the entry's variables", () => {
    for (const glob of ["secret/*/db", "secret/acme/db", "secret/acme/**", "**"])
      expect(warnings(`vault:${glob}`)).toEqual([]);
    expect(warnings("vault:secrte/**", "vault:secret/acme/api")).toEqual([
      "The rule `vault:secrte/**` matches no configured entry.",
      "The rule `vault:secret/acme/api` matches no configured entry.",
    ]);
  });

  test.each([
    [{ match: "valt:secret/db" }, "Did you mean `vault`?"],
    [{ match: "vault:secret/db#password" }, "Leave out the field"],
    [{ match: "aws:db", provider: "vault" }, "Begin it with `vault:`."],
    [{ match: "k8s:**", provider: "kubernetes" }, "Write `k8s`."],
    [{ match: "vault:**", provider: "valt" }, "Did you mean `vault`?"],
  ])("the rule %j, which could bind nothing, is an error", (written, hint) => {
    const { providers, rules } = parseSettings({ rules: [rule, written] });
    const backends = createBackends({ settings: providers, credentials: { get: async () => undefined } });
    expect(checkRules({ rules }, backends)).toMatchObject([
      { path: ["rules", 1, expect.any(String)], hint: expect.stringContaining(hint) },
    ]);
  });

  test("the policy document holds no value or token", () => {
    const keychain = [
      tenants,
      { name: "a", kind: "static", map: { key: "canary" } },
      { name: "b", kind: "bearer", token: "canary" },
      {
        name: "c",
        kind: "oauth2",
        endpoint: "https://a.test/?canary",
        data: { secret: "canary" },
        headers: { key: "canary" },
      },
      { name: "d", value: "canary" },
    ];
    const brokers = { [US]: { url: "https://us.test/canary", token: "canary" } };
    const text = testKeychain({ keychain, brokers }).keychain.policy().text;
    expect(text).toContain(tenants.ref);
    expect(text).not.toContain("canary");
  });
});

describe("what if", () => {
  const advisory = { ...rule, residency: "advisory" };
  const keychain = [{ name: "db", provider: "vault" }];

  function judge(settings: any, grants?: any) {
    const backends = createBackends({ settings: settings.providers, credentials: { get: async () => undefined } });
    return judgeUnder(settings, new OperatorPolicy(settings, backends, new Map()), grants);
  }

  async function recorded() {
    const bed = withDb({ rules: [advisory] });
    const own = entries(
      { name: "own", provider: "vault", ref: "db" },
      { name: "copy", kind: "static", map: { a: "{{ keychain.db }}" } },
    );
    await bed.resolve("db");
    for (const name of ["db", "own", "copy"]) await bed.resolve(name, { entries: own, caller: client({ region: US }) });
    return {
      ...bed,
      under: (config: object, grants?: any) => bed.records.map(judge(bed.settingsOf(config), grants)),
    };
  }

  test("the same policy gives the recorded outcomes, and a strict one shows who would be refused", async () => {
    const { under, records } = await recorded();
    expect(under({ keychain, rules: [advisory] })).toEqual(records.map(({ outcome }) => outcome));
    expect(under({ keychain, rules: [rule] })).toEqual(["allowed", "denied", "denied", "denied"]);
    expect(under({ keychain, rules: [{ ...rule, allowed_regions: [US] }] })).toEqual(Array(4).fill("allowed"));
  });

  test("a rule for one provider binds a playbook that reached its address by the type's name", async () => {
    const { under } = await recorded();
    const rules = [{ ...rule, provider: "billing" }];
    const own = (billing: object) => under({ keychain: [], providers: { billing }, rules })[2];
    expect(own({ type: "vault" })).toBe("denied");
    expect(own({ type: "vault", address: "https://lab.test" })).toBe("allowed");
  });

  test("a changed entry binds all who read its secret, and grants count when they are given", async () => {
    const { under } = await recorded();
    expect(under({ keychain: [{ ...keychain[0], ...strict }] })).toEqual(["allowed", "denied", "denied", "denied"]);
    expect(under({ keychain }, () => ({ allow: ["db"], pinned: [] }))).toEqual([
      "allowed",
      "allowed",
      "forbidden",
      "allowed",
    ]);
  });

  test("agrees with the resolver about every author, use and pair of policies", async () => {
    const destinations = ["db.test:5432"];
    const configs = [{}, strict, { ...strict, destinations }].map((policy) => ({
      keychain: [
        { ...keychain[0], ...policy },
        { name: "twin", provider: "vault", ref: "db" },
      ],
    }));
    const requests = [{ region: EU }, { region: US }, { region: EU, sealedOnly: true }].flatMap((author) =>
      [{}, { throughAuth: true }, { forFreeCode: true, canUsePlaceholder: true }].flatMap((use) =>
        ["db", "twin"].map((name) => ({ name, caller: client(), authors: [client(author)], step: "s", ...use })),
      ),
    );
    const seen = new Set<string>();
    for (const before of configs) {
      const bed = withDb(before);
      for (const request of requests) await bed.keychain.resolve(request).catch(() => undefined);
      for (const after of configs) {
        const plans = await Promise.all(requests.map(withDb(after).keychain.plan));
        expect(bed.records.map(judge(bed.settingsOf(after)))).toEqual(plans.map(({ outcome }) => outcome));
        for (const { outcome } of plans) seen.add(outcome);
      }
    }
    expect([...seen]).toEqual(["allowed", "denied"]);
  });

  test("an author at home does not turn a brokered release into a denial", async () => {
    const { resolve, records, settingsOf } = withDb({ region: US, providers, rules: [advisory] });
    await resolve("db", { inProcess: true, authors: [client()] });
    const brokers = { [EU]: { url: "https://eu.test", token: "t" } };
    expect(records.map(judge(settingsOf({ region: US, keychain, rules: [rule], brokers })))).toEqual(["brokered"]);
  });

  test("a playbook's own policy is kept in the record", async () => {
    const { resolve, records, settingsOf } = withDb({ region: US, providers });
    await resolve("x", {
      entries: entries({ name: "x", provider: "vault", ref: "db", region: EU, residency: "advisory" }),
    });
    expect(records.map(judge(settingsOf({})))).toEqual(["advisory"]);
  });
});
