import { afterEach, expect, test, vi } from "vitest";
import { Secret } from "../../src/core/secret.js";
import { admin, serve } from "../api/support.js";
import { testLog } from "../audit/support.js";
import { code, testKeychain } from "../keychain/support.js";
import { directly } from "../store/support.js";
import { hurry } from "../support/deadlines.js";
import { startHttp } from "../support/http.js";
import { issuer, signingKey } from "../support/issuer.js";

afterEach(() => vi.useRealTimers());

const fakeTimeouts = () => vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });

test("a watch ends after 5 minutes, with nothing changed", async () => {
  const api = await serve({ clients: [admin], keychain: [{ name: "e", kind: "static", map: { a: "value" } }] });
  fakeTimeouts();
  const watch = async () => {
    const body = '{"names":["e"]}';
    return fetch(`${api.url}/v1/watch`, { method: "POST", headers: { authorization: "Bearer admin" }, body });
  };
  const lastLines = async (reply: Response) => (await reply.text()).trim().split(/\n+/).slice(1);
  const older = await watch();
  vi.advanceTimersByTime(1);
  const newer = await watch();
  vi.advanceTimersByTime(5 * 60_000 - 1);
  expect(await lastLines(older)).toEqual(['{"data":{"changed":[]}}', '{"end":true}']);
  vi.useRealTimers();
  await api.call("admin", "POST /v1/cache/invalidate", { name: "e" });
  expect(await lastLines(newer)).toEqual(['{"data":{"changed":["e"]}}', '{"end":true}']);
});

/** A server whose only client has tokens of an issuer on loopback. The clock stands on a full second. */
async function withIssuer() {
  const now = Math.ceil(Date.now() / 1_000);
  vi.useFakeTimers({ toFake: ["Date"], now: now * 1_000 });
  const published = { keys: [issuer.jwk] as object[] | undefined };
  const server = await startHttp(() => published);
  const oidc = { ...issuer.settings, jwks_file: undefined, jwks_uri: server.url };
  const api = await serve({ clients: [{ name: "pods", allow: ["db"], oidc }] });
  const resolve = async (token: string) => (await api.resolve(token)).body.code ?? "allowed";
  return { ...server, now, published, resolve };
}

test("an issuer's clock may differ by 30 seconds, for a token that was accepted before too", async () => {
  await using world = await withIssuer();
  const { now, resolve } = world;
  const early = [await issuer.sign({ nbf: now + 30 }), await issuer.sign({ nbf: now + 31 })];
  expect(await Promise.all(early.map(resolve))).toEqual(["allowed", "unauthenticated"]);
  const late = await issuer.sign({ exp: now });
  vi.advanceTimersByTime(29_999);
  expect(await resolve(late)).toBe("allowed");
  vi.advanceTimersByTime(1);
  expect(await resolve(late)).toBe("unauthenticated");
});

test("an issuer's keys are loaded once in 5 seconds, and outlive it by an hour", async () => {
  await using world = await withIssuer();
  const { published, requests, resolve } = world;
  const next = await signingKey("next");
  await resolve(await issuer.sign({}));
  published.keys = [next.jwk];
  vi.advanceTimersByTime(4_999);
  expect([await resolve(await next.sign({})), requests.length]).toEqual(["unauthenticated", 1]);
  vi.advanceTimersByTime(1);
  expect([await resolve(await next.sign({})), requests.length]).toEqual(["allowed", 2]);
  published.keys = undefined;
  vi.advanceTimersByTime(3_600_000 - 1);
  const token = await next.sign({});
  expect(await resolve(token)).toBe("allowed");
  vi.advanceTimersByTime(1);
  expect([await resolve(token), await resolve(await next.sign({}))]).toEqual(Array(2).fill("provider_unavailable"));
});

test("a withdrawn key counts for 5 minutes from its load, for a token that was just accepted too", async () => {
  await using world = await withIssuer();
  const { published, resolve } = world;
  const token = await issuer.sign({});
  await resolve(token);
  published.keys = [];
  vi.advanceTimersByTime(5 * 60_000 - 1);
  expect(await resolve(token)).toBe("allowed");
  vi.advanceTimersByTime(1);
  expect(await resolve(token)).toBe("unauthenticated");
});

function withDb(entry: object = {}, settings: object = {}) {
  vi.useFakeTimers();
  return testKeychain({ keychain: [{ name: "db", provider: "vault", ...entry }], ...settings });
}

test.each([
  [9_999, "value"],
  [10_001, "provider_unavailable"],
])("a read that takes %d ms gives %s", async (ms, expected) => {
  const { read, secrets } = withDb();
  secrets["secret/db"] = () => new Promise((answer) => setTimeout(answer, ms, { content: new Secret("value") }));
  const result = read("db").catch((error) => error.code);
  await vi.advanceTimersByTimeAsync(ms);
  expect(await result).toBe(expected);
});

test("a value is renewed for an hour after it was last asked for", async () => {
  const { read, secrets } = withDb({ auto_renew: true }, { cache: { ttl: 10 } });
  const [start, reads] = [Date.now(), [] as number[]];
  secrets["secret/db"] = () => (reads.push((Date.now() - start) / 1_000), { content: new Secret("value") });
  await read("db");
  await vi.advanceTimersByTimeAsync(2 * 3_600_000);
  expect(reads.slice(-2)).toEqual([3_591, 3_598]);
});

test("10 failed authentications a minute are recorded singly, and the 11th in a summary", async () => {
  const { audit } = await testLog();
  fakeTimeouts();
  const fail = (times: number, reason: string) => {
    for (let n = 0; n < times; n++) audit.noteFailedAuthentication({ code: "unauthenticated", reason });
  };
  fail(10, "first");
  vi.advanceTimersByTime(59_999);
  fail(1, "eleventh");
  vi.advanceTimersByTime(1);
  fail(10, "second");
  vi.useRealTimers();
  await audit.close();
  expect((await audit.list({ operation: ["authentication"] })).records.map(({ detail }) => detail)).toMatchObject([
    ...Array(10).fill({ reason: "first" }),
    { count: 1, kinds: { "anonymous: eleventh": 1 } },
    ...Array(10).fill({ reason: "second" }),
  ]);
});

test("past `store.timeout`, a resolve is `audit_unavailable` and a change is `store_unavailable`", async () => {
  const { call, cwd } = await serve({ clients: [admin], store: { timeout: "50ms" } });
  const other = directly(`${cwd}/.keyward`).exec("BEGIN IMMEDIATE");
  const replies = [
    await call("admin", "POST /v1/resolve", { name: "db" }),
    await call("admin", "POST /api/credentials", { name: "new", type: "token", data: { a: "value" } }),
  ];
  other.exec("ROLLBACK");
  expect(replies.map(({ body }) => body)).toMatchObject([code("audit_unavailable"), code("store_unavailable")]);
});

test.each([
  [undefined, 5_000],
  ["2s", 2_000],
])("a witness whose broker's timeout is %s counts as unreachable after %d ms", async (timeout, ms) => {
  hurry(ms);
  await using witness = await startHttp(() => ({}));
  const { keyward } = await serve({ brokers: { "eu-west-1": { url: witness.url, timeout } } });
  expect((await keyward.audit.evidence.verify()).witnesses).toMatchObject([
    { state: "unreachable", message: expect.stringContaining("did not answer in time") },
  ]);
});
