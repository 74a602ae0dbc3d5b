import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { newKeyPair } from "../../src/core/sealed.js";
import { Secret } from "../../src/core/secret.js";
import { MAX_CACHED_BYTES, MAX_READS_IN_FLIGHT } from "../../src/keychain/fetch/secret-cache.js";
import { CENTRAL, EU, US, client, code, entries, failWith, testKeychain } from "./support.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const pass = (seconds: number) => vi.advanceTimersByTimeAsync(seconds * 1000);

function withDb(entry = {}, config = {}) {
  const keychain = [
    { name: "db", provider: "vault", ...entry },
    { name: "any", provider: "vault", ref: "secret/{{ leaf }}" },
  ];
  const bed = testKeychain({ keychain, cache: { ttl: 100, stale: 200 }, ...config });
  bed.secrets["secret/db"] = () => ({ content: new Secret(`v${bed.calls.length}`) });
  return bed;
}

function gate() {
  let open!: (text: string) => void;
  const reading = new Promise<{ content: Secret }>(
    (resolve) => (open = (text) => resolve({ content: new Secret(text) })),
  );
  return { open, answer: () => reading };
}

test("a value is read again after its time", async () => {
  const { read } = withDb();
  expect([await read("db"), await pass(60).then(() => read("db")), await pass(41).then(() => read("db"))]).toEqual([
    "v1",
    "v1",
    "v2",
  ]);
});

test("a hit near the end of its time is served at once, and refreshed once behind it", async () => {
  const { read, calls, records } = withDb();
  await read("db");
  await pass(80);
  expect(await Promise.all([read("db"), read("db")])).toEqual(["v1", "v1"]);
  await pass(30);
  expect([await read("db"), calls.length, records.at(-1)?.cached]).toEqual(["v2", 2, true]);
});

test("`ttl_seconds` can shorten the time and cannot lengthen it", async () => {
  const [short, long] = [withDb({ ttl_seconds: 10 }), withDb({ ttl_seconds: 9999 })];
  await Promise.all([short.read("db"), long.read("db"), pass(11)]);
  expect([await short.read("db"), await long.read("db")]).toEqual(["v2", "v1"]);
  await pass(100);
  expect(await long.read("db")).toBe("v2");
});

test("an issuer's distant expiry does not outlast the configured time", async () => {
  const { read, secrets, calls } = withDb();
  secrets["secret/db"] = () => ({ content: new Secret(`v${calls.length}`), expiresAt: Date.now() + 3_600_000 });
  expect([await read("db"), await pass(101).then(() => read("db"))]).toEqual(["v1", "v2"]);
});

test("a value due for deletion is served now, and never from the cache near or after that time", async () => {
  const { resolve, secrets } = withDb();
  const expiresAt = Date.now() + 30_000;
  secrets["secret/db"] = () => ({ content: new Secret("v"), expiresAt });
  expect(await resolve("db")).toMatchObject({ expiresAt });
  secrets["secret/db"] = failWith("provider_unavailable");
  await pass(28);
  await expect(resolve("db")).rejects.toMatchObject(code("provider_unavailable"));
});

test("a value that arrives expired is not released", async () => {
  const { resolve, secrets } = withDb();
  secrets["secret/db"] = () => ({ content: new Secret("v"), expiresAt: Date.now() - 1 });
  await expect(resolve("db")).rejects.toThrow("expired");
});

test("a value expires on time when the wall clock is set back, and no sooner when it is set forward", async () => {
  const { read } = withDb();
  await read("db");
  vi.setSystemTime(Date.now() + 3_600_000);
  expect(await read("db")).toBe("v1");
  vi.setSystemTime(Date.now() - 7_200_000);
  await pass(101);
  expect(await read("db")).toBe("v2");
});

test("listeners hear of a value that changed or was dropped, and not of one that was only read again", async () => {
  const { keychain, read, secrets } = withDb();
  const heard: unknown[] = [];
  keychain.onChange((names) => heard.push(names));
  secrets["secret/db"] = { v: "same" };
  await read("db");
  await pass(101).then(() => read("db"));
  expect(heard).toEqual([]);
  secrets["secret/db"] = { v: "rotated" };
  await pass(101).then(() => read("db"));
  expect(heard).toEqual([["db"]]);
});

test("`auto_renew` keeps a value fresh between requests, until nobody has asked for an hour", async () => {
  const [renewing, plain] = [withDb({ auto_renew: true, ttl_seconds: 1 }), withDb()];
  await Promise.all([renewing.read("db"), plain.read("db")]);
  await pass(150);
  expect([renewing.calls.length, plain.calls.length]).toEqual([3, 1]);
  await pass(3600);
  const settled = renewing.calls.length;
  await pass(3600);
  expect(renewing.calls).toHaveLength(settled);
});

test("renewal stops at a reload, until a request is admitted again", async () => {
  const { read, reconfigure, calls } = withDb({ auto_renew: true });
  await read("db");
  const db = { name: "db", provider: "vault", auto_renew: true };
  await reconfigure({ keychain: [db], cache: { ttl: 100, stale: 200 } });
  await pass(500);
  expect(calls).toHaveLength(1);
  await read("db");
  await pass(71);
  expect(calls).toHaveLength(3);
});

test("`scope: local` gives each execution a read of its own", async () => {
  const { read } = withDb({ scope: "local" });
  const values = [];
  for (const executionId of ["1", "2", "1"]) values.push(await read("db", { executionId }));
  expect(values).toEqual(["v1", "v2", "v1"]);
});

test("500 requests for an absent name make one call, and its arrival shows soon", async () => {
  const { read, calls, secrets, records } = withDb();
  const ask = () => read("any", { workload: { leaf: "absent" } });
  for (let count = 0; count < 500; count++) await expect(ask()).rejects.toMatchObject(code("secret_not_found"));
  expect([calls.length, records.length]).toEqual([1, 500]);
  secrets["secret/absent"] = { v: "here" };
  await pass(2);
  expect(await ask()).toBe("here");
});

test("when the first of 200 callers cancels, the other 199 get the one fetch", async () => {
  const { read, calls, secrets, records } = withDb();
  const { open, answer } = gate();
  secrets["secret/db"] = answer;
  const controller = new AbortController();
  const first = read("db", { signal: controller.signal });
  const others = Promise.all(Array.from({ length: 199 }, () => read("db")));
  controller.abort(new Error("gone"));
  await expect(first).rejects.toThrow("gone");
  open("v");
  expect(await others).toEqual(Array(199).fill("v"));
  expect([calls.length, records.length, records[0]?.detail]).toEqual([
    1,
    200,
    { cancelled: true, cause: "cancelled", decided_by: [], reason: expect.stringContaining("cancelled") },
  ]);
});

test("a stale copy is served only while the provider is unavailable, and only for so long", async () => {
  const { read, secrets, records } = withDb();
  await read("db");
  secrets["secret/db"] = failWith("provider_unavailable");
  await pass(299);
  expect([await read("db"), records.at(-1)?.detail]).toEqual(["v1", { stale: true }]);
  await pass(2);
  await expect(read("db")).rejects.toMatchObject(code("provider_unavailable"));
});

test.each([
  ["provider_denied", failWith("provider_denied")],
  ["secret_not_found", () => undefined],
])("after %s no stale copy is served, even in a later outage", async (expected, answer) => {
  const { read, secrets } = withDb();
  await read("db");
  secrets["secret/db"] = answer;
  await pass(101);
  await expect(read("db")).rejects.toMatchObject(code(expected));
  secrets["secret/db"] = failWith("provider_unavailable");
  await pass(3);
  await expect(read("db")).rejects.toMatchObject(code("provider_unavailable"));
});

test("a refusal met by a background refresh ends the cached value at once", async () => {
  const { read, secrets } = withDb();
  await read("db");
  secrets["secret/db"] = failWith("provider_denied");
  await pass(80).then(() => read("db"));
  await pass(1);
  await expect(read("db")).rejects.toMatchObject(code("provider_denied"));
});

test("invalidation drops one entry's values, or all, and is recorded", async () => {
  const { keychain, read, secrets, calls, records } = withDb();
  secrets["secret/other"] = { v: "o" };
  const readBoth = () => Promise.all([read("db"), read("any", { workload: { leaf: "other" } })]);
  await readBoth();
  expect(await keychain.invalidate("db", client())).toBe(1);
  expect(records.at(-1)).toMatchObject({ operation: "cache_invalidate", name: "db", client: "worker" });
  await readBoth();
  expect(calls).toHaveLength(3);
  expect(await keychain.invalidate(undefined, client())).toBe(2);
});

test("a read in flight during an invalidation is neither joined nor kept", async () => {
  const { keychain, read, secrets } = withDb();
  const { open, answer } = gate();
  secrets["secret/db"] = answer;
  const early = read("db");
  await pass(0);
  keychain.forget({ name: "db" });
  secrets["secret/db"] = { v: "rotated" };
  expect(await read("db")).toBe("rotated");
  open("old");
  expect([await early, await read("db")]).toEqual(["old", "rotated"]);
});

test("an invalidated entry does not get the copy that another entry read", async () => {
  const { keychain, read } = withDb();
  await read("any", { workload: { leaf: "db" } });
  keychain.forget({ name: "db" });
  expect(await read("db")).toBe("v2");
});

test("the same path in two regions, or under two logins, is two secrets", async () => {
  const providers = { vault: { regions: { [US]: { address: "https://us.test" } } } };
  const { read, store, calls } = withDb({}, { providers });
  store("login", "bearer", { token: "own-token" });
  const playbook = entries(
    { name: "us", provider: "vault", ref: "db", region: US },
    { name: "as", provider: "vault", ref: "db", auth: "login" },
  );
  const values = [];
  for (const name of ["db", "us", "as"]) values.push(await read(name, { entries: playbook }));
  expect(values).toEqual(["v1", "v2", "v3"]);
  expect(calls).toMatchObject([{ login: undefined }, { address: "https://us.test" }, { login: "own-token" }]);
});

test("the cache is bounded by count and by size", async () => {
  const { read, secrets, calls } = withDb({}, { cache: { max_entries: 3 } });
  const readLeaves = async (leaves: string) => {
    for (const leaf of leaves) await read("any", { workload: { leaf } });
  };
  for (const leaf of "abcd") secrets[`secret/${leaf}`] = { v: leaf };
  await readLeaves("abcdda");
  expect(calls).toHaveLength(5);
  for (const leaf of "xy") secrets[`secret/${leaf}`] = new Secret(Buffer.alloc(MAX_CACHED_BYTES / 2, "a"));
  await readLeaves("xyx");
  expect(calls).toHaveLength(8);
});

test("reads past the limit in flight are shed, and service returns", async () => {
  const { read, secrets } = withDb();
  const { open, answer } = gate();
  const waiting = Array.from({ length: MAX_READS_IN_FLIGHT }, (_, index) => {
    secrets[`secret/s${index}`] = answer;
    return read("any", { workload: { leaf: `s${index}` } });
  });
  await expect(read("db")).rejects.toMatchObject(code("overloaded"));
  open("v");
  await Promise.all(waiting);
  await expect(read("db")).resolves.toMatch(/^v/);
});

const regions = {
  [EU]: { address: "https://home.test" },
  [CENTRAL]: { address: "https://eu.test" },
  [US]: { address: "https://us.test" },
};
const replicated = () =>
  withDb({ region: EU, residency: "strict", replicas: [CENTRAL] }, { providers: { vault: { regions } } });

test("when home is down only the permitted replica is tried, and the record names it", async () => {
  const { read, secrets, calls, records } = replicated();
  secrets["https://home.test secret/db"] = failWith("provider_unavailable");
  await read("db");
  expect(calls.map(({ address }) => address)).toEqual(["https://home.test", "https://eu.test"]);
  expect(records).toMatchObject([
    { outcome: "allowed", endpoint: "https://eu.test", detail: { replica_region: CENTRAL } },
  ]);
});

test("a refusal at home stands, and a replica that lacks the secret leaves home's error", async () => {
  const refused = replicated();
  refused.secrets["https://home.test secret/db"] = failWith("provider_denied");
  await expect(refused.read("db")).rejects.toMatchObject(code("provider_denied"));
  expect(refused.calls).toHaveLength(1);

  const lagging = replicated();
  lagging.secrets["https://home.test secret/db"] = failWith("provider_unavailable");
  lagging.secrets["https://eu.test secret/db"] = () => undefined;
  await expect(lagging.read("db")).rejects.toMatchObject(code("provider_unavailable"));
});

test("one provider being down fails only its own entries", async () => {
  const providers = { vault: {}, second: { type: "vault", address: "https://down.test" } };
  const { read, secrets } = withDb({}, { providers });
  secrets["https://down.test secret/db"] = failWith("provider_unavailable");
  await expect(read("x", { entries: entries({ name: "x", provider: "second", ref: "db" }) })).rejects.toMatchObject(
    code("provider_unavailable"),
  );
  expect(await read("db")).toBe("v2");
});

test("a caller that asks again gets the values and records that a newcomer would", async () => {
  const recipient = newKeyPair().publicKey;
  const asking = fc.record({
    who: fc.constantFrom("home", "home", "abroad"),
    request: fc.constantFrom({}, {}, {}, { recipient }, { executionId: "7" }, { fixtures: { db: "fixture" } }),
  });
  const event = fc.oneof({ weight: 8, arbitrary: asking }, fc.constantFrom(40, 75, "invalidate", "down", "up"));
  const callerOf = (who: string) => client({ name: who, region: who === "home" ? EU : US });

  await fc.assert(
    fc.asyncProperty(fc.array(event, { minLength: 30, maxLength: 60 }), async (events) => {
      vi.clearAllTimers();
      const regulars = { home: callerOf("home"), abroad: callerOf("abroad") };
      const [again, anew] = [(who: string) => regulars[who], callerOf].map((caller) => {
        const bed = withDb({ region: EU, residency: "advisory" });
        return { ...bed, caller, up: bed.secrets["secret/db"], answers: [] as unknown[] };
      });
      for (const happening of events) {
        if (typeof happening === "number") await pass(happening);
        for (const { keychain, secrets, up, caller, resolve, records, answers } of [again, anew]) {
          if (happening === "invalidate") keychain.forget({ name: "db" });
          if (happening === "down") secrets["secret/db"] = failWith("provider_unavailable");
          if (happening === "up") secrets["secret/db"] = up;
          if (typeof happening !== "object") continue;
          const release = await resolve("db", { caller: caller(happening.who), ...happening.request }).catch((e) => e);
          const { request_id, ...record } = records.at(-1)!;
          expect(request_id).toBe(release.requestId ?? request_id);
          answers.push([release.credential?.value.revealText(), "sealed" in release, release.code, record]);
          await pass(0);
        }
      }
      expect(again.answers).toEqual(anew.answers);
    }),
    { seed: 1, numRuns: 25 },
  );
});
