import { expect, onTestFinished, test, vi } from "vitest";
import * as z from "zod";
import { settingsContext } from "../../src/config/context.js";
import { Secret } from "../../src/core/secret.js";
import { ProviderFailure } from "../../src/providers/failure.js";
import type { ProviderType } from "../../src/providers/provider.js";
import { providersSettings } from "../../src/providers/settings.js";
import { startFakeVault } from "../support/fakes/vault.js";
import { anywhere, backendsFor, everythingIn, failure, home, providerFor } from "./support.js";

test.each([
  [{ valt: {} }, "`providers.valt` is not a type of provider.", "Did you mean `vault`?"],
  [{ eu: { type: "azur" } }, "`providers.eu.type` is not a type of provider.", "Did you mean `azure`?"],
  [{ vault: { adress: "x" } }, "Unknown key `providers.vault.adress`.", "Did you mean `address`?"],
  [
    { eu: { type: "gcp", regions: { a: { projekt: "x" } } } },
    "Unknown key `providers.eu.regions.a.projekt`.",
    "Did you mean `project`?",
  ],
  [
    { vault: { token: "t", approle: { role_id: "r" } } },
    "`providers.vault.approle` cannot be set together with `token`.",
    "Keep one of the two.",
  ],
  [
    { vault: { address: "https://user:pw@vault" } },
    "`providers.vault.address` must be an http or https address without a user, query or fragment.",
    "Correct the value.",
  ],
  [{ aws: { timeout: "11m" } }, "`providers.aws.timeout` must be more than 0 and at most 10m.", "Correct the value."],
  [{ aws: { attempts: 11 } }, "`providers.aws.attempts` must be at most 10.", "Correct the value."],
  [{ local: {} }, "`providers.local` is built in and has no settings.", "Remove it, or choose another name."],
])("refuses %j", async (providers, message, hint) => {
  expect(await failure(() => backendsFor(providers))).toMatchObject({ message, hint });
});

test("publishes a JSON Schema with each provider's keys", () => {
  const schema: any = z.toJSONSchema(providersSettings(settingsContext("/", {}, new Set())), { io: "input" });
  expect(JSON.stringify(schema.properties.vault)).toContain("VAULT_ADDR");
});

test("knows NoETL's aliases, which follow the configured provider", async () => {
  const backends = backendsFor({ kubernetes: { namespace: "prod" }, aws: null, eu: { type: "aws_sm" } });
  expect(backends.configured.map(({ name, type }) => `${name}:${type}`).sort()).toEqual([
    "aws:aws",
    "eu:aws",
    "kubernetes:k8s",
  ]);
  expect(backends.get("k8s")).toBe(backends.get("kubernetes"));
  expect(backends.get("aws_sm")).toBe(backends.get("aws"));
  const types = ["azure_kv", "aws_iam", "gcp_iamcredentials", "azure_aad", "GCP"].map(
    (name) => backends.get(name).type,
  );
  expect(types).toEqual(["azure", "aws_sts", "gcp_iam", "azure_oauth", "gcp"]);
  expect((await failure(() => backends.get("valt"))).hint).toBe("Did you mean `vault`?");
});

test("a region overlays the settings, and its login replaces the default one", async () => {
  await using us = await startFakeVault();
  await using eu = await startFakeVault();
  us.put("secret/db", { value: "us" });
  eu.put("secret/db", { value: "eu" });
  const regions = { "EU-West-1": { endpoint: eu.url, approle: { role_id: "r", secret_id: "s" } } };
  const { value, locate } = providerFor("vault", { ...us.settings, regions });
  expect([await value("db", home("eu-west-1", true)), await value("db", home("us-east-1"))]).toEqual(["eu", "us"]);
  expect([eu.logins.count, us.logins.count]).toEqual([1, 0]);
  expect(locate("db", home("eu-west-1")).cacheKey).not.toBe(locate("db").cacheKey);
});

test("plain HTTP beyond loopback has to be asked for", () => {
  const address = "http://vault.example.com";
  expect(providerFor("vault", { address }).locate("db").fault?.hint).toContain("allow_http");
  expect(providerFor("vault", { address, allow_http: true }).locate("db").fault).toBeUndefined();
});

test("`local` reads stored credentials by name alone, with their type", async () => {
  const stored = { name: "orders", type: "Postgres", data: new Secret('{"password":"pw\\n","rate":1.10}') };
  const credentials = { get: async (name: string) => (["orders", "7211"].includes(name) ? stored : undefined) };
  const { value, locate } = providerFor("local", undefined, { credentials });
  expect(await value("orders")).toEqual({ password: "pw\n", rate: "1.10" });
  expect(await value("orders#password")).toBe("pw\n");
  expect((await locate("orders").read()).type).toBe("postgres");
  for (const name of ["absent", "7211"]) expect((await failure(value(name))).code).toBe("secret_not_found");
});

/** A library user's provider, whose reads are scripted. */
function notebook(read: (login: number) => unknown, lifetime?: number) {
  const logins = { count: 0 };
  const type: ProviderType<{ shelf?: string }> = {
    type: "notebook",
    example: "page#line",
    settings: () => ({ shelf: z.string() }),
    create: ({ shelf }) => ({
      parse: ({ name }) => ({ canonical: `${shelf}/${name}`, endpoint: "notebook" }),
      async connect() {
        const login = ++logins.count;
        const expiresAt = lifetime && Date.now() + lifetime;
        return { expiresAt, read: async () => ({ content: new Secret(JSON.stringify(await read(login))) }) };
      },
    }),
  };
  const settings = { shelf: "top", regions: { eu: { shelf: "low" } } };
  return { logins, open: (more = {}) => providerFor("notebook", { ...settings, ...more }, { types: [type] }) };
}

test("a registered provider gets regions and fields, and one login for many reads", async () => {
  const { open, logins } = notebook(() => ({ a: { b: "found" } }));
  const { value, locate } = open();
  expect(new Set(await Promise.all(Array.from({ length: 200 }, () => value("page#/a/b"))))).toEqual(new Set(["found"]));
  expect(logins.count).toBe(1);
  expect(locate("page", home("eu")).canonical).toBe("low/page");
});

test("its errors are not passed on, and its deadline holds though it ignores the signal", async () => {
  const throwing = notebook(() => Promise.reject(Object.assign(new Error("canary"), { code: "canary" })));
  expect(everythingIn(await failure(throwing.open({ attempts: 1 }).read("page")))).not.toContain("canary");
  const hanging = notebook(() => new Promise(() => undefined));
  expect((await failure(hanging.open({ timeout: "20ms" }).read("page"))).code).toBe("provider_unavailable");
});

test("a rejection causes one new login, shared by all who met it, and one retry", async () => {
  const reject = () => Promise.reject(new ProviderFailure("rejected", "the login was refused"));
  const once = notebook((login) => (login === 1 ? reject() : login));
  const { value } = once.open();
  expect(await Promise.all([value("a"), value("b"), value("c")])).toEqual(["2", "2", "2"]);
  const always = notebook(reject);
  expect((await failure(always.open().read("page"))).code).toBe("provider_denied");
  expect(always.logins.count).toBe(2);
});

test("a login that could end during a read is replaced before it", async () => {
  const short = notebook((login) => login, 1_000).open({ timeout: "2s" });
  expect([await short.value("a"), await short.value("a")]).toEqual(["1", "2"]);
  const long = notebook((login) => login, 3_600_000).open();
  expect([await long.value("a"), await long.value("a")]).toEqual(["1", "1"]);
});

test("of more than 256 logins, the one unused the longest is given up", async () => {
  const { value } = notebook((login) => login).open();
  const as = (index: number) => value("page", anywhere, { token: `t${index}` });
  for (let index = 1; index <= 257; index++) await as(index);
  expect([await as(2), await as(1)]).toEqual(["2", "258"]);
});

test("a login's life is counted on the monotonic clock", async () => {
  vi.useFakeTimers({ toFake: ["Date", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const { value } = notebook((login) => login, 3_600_000).open();
  expect(await value("a")).toBe("1");
  vi.setSystemTime(Date.now() - 86_400_000);
  vi.advanceTimersByTime(3_600_000);
  expect(await value("a")).toBe("2");
  vi.setSystemTime(Date.now() + 86_400_000);
  expect(await value("a")).toBe("2");
});
