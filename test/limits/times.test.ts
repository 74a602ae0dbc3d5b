import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { newKeyPair } from "../../src/core/sealed.js";
import { Secret } from "../../src/core/secret.js";
import { admin, serve } from "../api/support.js";
import { linkTo, testLog } from "../audit/support.js";
import { EU, US, client as caller, code, testKeychain } from "../keychain/support.js";
import { directly } from "../store/support.js";
import { startSlowHttp } from "../support/deadlines.js";
import { type Handler, startHttp } from "../support/http.js";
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

test.each([
  [2_999, [undefined, undefined]],
  [3_001, ["audit_unavailable", "store_unavailable"]],
])("a resolve and a change that find the store locked for %d ms give %j", async (ms, expected) => {
  const { keyward, call, cwd } = await serve({ clients: [admin] });
  const codes = [];
  vi.useFakeTimers({ toFake: ["performance"] });
  for (const path of ["/v1/resolve", "/api/credentials"]) {
    const other = directly(`${cwd}/.keyward`).exec("BEGIN IMMEDIATE");
    const commit = vi.spyOn(keyward.store.database, "commit").mockClear();
    const body = { name: "db", ...(path !== "/v1/resolve" && { type: "token", data: { a: "value" } }) };
    const reply = call("admin", `POST ${path}`, body);
    while (commit.mock.calls.length === 0) await sleep(5);
    vi.advanceTimersByTime(ms);
    // Within the limit, the store gets time for several more tries.
    await (expected[0] ? reply : sleep(50));
    other.exec("ROLLBACK");
    codes.push((await reply).body.code);
  }
  expect(codes).toEqual(expected);
});

type Slow = (answer: Handler) => Promise<string>;

async function askBroker(slow: Slow) {
  const url = await slow(() => ({ alg: "", v: 1, eph_pub: "", ciphertext: "" }));
  const keychain = [{ name: "e", provider: "vault", region: EU, residency: "strict" }];
  const { resolve } = testKeychain({ region: US, keychain, brokers: { [EU]: { url } } });
  await resolve("e", { caller: caller({ region: US }), recipient: newKeyPair().publicKey });
}

async function askWitness(slow: Slow, timeout?: string) {
  const witness = linkTo((await testLog()).audit);
  const url = await slow(({ body }) => witness.call(EU, JSON.parse(body)));
  const { keyward } = await serve({ brokers: { [EU]: { url, timeout } } });
  const [{ state, message }] = await keyward.audit.evidence.witnesses.ask();
  if (state !== "agrees") throw Object.assign(new Error(message), code(state));
}

// prettier-ignore
test.each<[who: string, ms: number, code: string, ask: (slow: Slow) => Promise<unknown>]>([
  ["an issuer", 5_000, "provider_unavailable", async (slow) => {
    const oidc = { ...issuer.settings, jwks_file: undefined, jwks_uri: await slow(() => ({ keys: [issuer.jwk] })) };
    const api = await serve({ clients: [{ name: "pods", allow: ["db"], oidc }] });
    const { status, body } = await api.resolve(await issuer.sign({}));
    if (status !== 200) throw body;
  }],
  ["an `oauth2` endpoint", 15_000, "provider_unavailable", async (slow) => {
    const endpoint = await slow(() => ({ access_token: "value" }));
    await testKeychain({ keychain: [{ name: "e", kind: "oauth2", endpoint, data: { grant_type: "client_credentials" } }] }).read("e");
  }],
  ["a broker", 10_000, "broker_unavailable", askBroker],
  ["a witness", 5_000, "unreachable", askWitness],
  ["a witness with a shorter timeout", 2_000, "unreachable", (slow) => askWitness(slow, "2s")],
])("%s has %d ms to answer, and then is %s", async (_, limit, expected, ask) => {
  await ask((answer) => startSlowHttp(limit - 1, answer));
  await expect(ask((answer) => startSlowHttp(limit, answer))).rejects.toMatchObject(code(expected));
});
