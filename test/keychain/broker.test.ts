import { expect, onTestFinished, test } from "vitest";
import { openCredential } from "../../src/core/credential-object.js";
import { revealForTemplate } from "../../src/core/credential.js";
import { newKeyPair, open } from "../../src/core/sealed.js";
import { Secret } from "../../src/core/secret.js";
import { watchEntries } from "../../src/keychain/watch.js";
import { type Handler, startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";
import { makeCertificate } from "../support/tls.js";
import {
  CENTRAL,
  EU,
  US,
  type TestKeychain,
  client,
  code,
  entries,
  failWith,
  serveAsBroker,
  testKeychain,
} from "./support.js";

const strict = { region: EU, residency: "strict" };
const db = {
  name: "db",
  provider: "vault",
  type: "postgres",
  map: { password: "secret/{{ tenant }}/db#password" },
  ...strict,
};
const rule = { match: "vault:secret/*/db", ...strict };
const workload = { tenant: "acme" };
const { publicKey, privateKey } = newKeyPair();

async function twoRegions({ home = {}, abroad = {}, peer = {} } = {}) {
  const eu = testKeychain(home);
  eu.secrets["secret/acme/db"] = { password: "eu-canary" };
  const broker = await serveAsBroker(eu, peer);
  const us = testKeychain({ region: US, keychain: [db], brokers: { [EU]: broker.setting }, ...abroad });
  return { eu, us, broker };
}

const askSealed = ({ keychain }: TestKeychain, request = {}) =>
  keychain.resolve({ name: "db", workload, caller: client({ region: US }), recipient: publicKey, ...request });

async function withFakeBroker(handler: Handler, timeout = "30s") {
  const server = await startHttp(handler);
  onTestFinished(server.stop);
  return testKeychain({ region: US, keychain: [db], brokers: { [EU]: { url: server.url, timeout } } });
}

test("a strict secret reaches its recipient sealed, and both ends record it under one id", async () => {
  const { eu, us, broker } = await twoRegions({ home: { rules: [rule] } });
  const { sealed, requestId, outcome } = await askSealed(us, { executionId: "9007199254740993" });
  const credential = openCredential(sealed, privateKey, { name: "db", requestId });

  expect([outcome, credential.type, revealForTemplate(credential)]).toEqual([
    "brokered",
    "postgres",
    { password: "eu-canary" },
  ]);
  const both = {
    request_id: requestId,
    outcome,
    home_region: EU,
    broker_region: EU,
    client_region: US,
    execution_id: "9007199254740993",
  };
  expect(us.records).toMatchObject([{ ...both, operation: "resolve", server_region: US, client: "worker" }]);
  expect(eu.records).toMatchObject([{ ...both, operation: "broker_serve", server_region: EU, client: "us-server" }]);
  expect(us.calls).toEqual([]);
  expect(broker.replies.join()).not.toContain("canary");
});

test("a brokered read leaves nothing that a plain request could get, and each is judged again", async () => {
  const { eu, us } = await twoRegions();
  await askSealed(us);
  await us.resolve("db", { workload, inProcess: true });
  await expect(us.resolve("db", { workload })).rejects.toMatchObject({
    code: "residency_violation",
    hint: expect.stringContaining("recipient"),
  });
  expect(eu.records).toHaveLength(2);
});

test("a watch that opens while a broker is still revoking is woken once the broker has answered", async () => {
  let answer = () => {};
  const mayAnswer = new Promise<void>((resolve) => (answer = resolve));
  let isAsked = false;
  const { keychain } = await withFakeBroker(async () => {
    isAsked = true;
    await mayAnswer;
    return { dropped: 1, revoked: 1, pending: 0 };
  });
  const caller = client({ region: US });
  const revoking = keychain.revoke({ entry: "db", workload }, caller);
  await expect.poll(() => isAsked, { timeout: 30_000 }).toBe(true);
  const over = new AbortController();
  const { changed } = await watchEntries(keychain, { names: ["db"], caller, workload, signal: over.signal });
  answer();
  expect(await revoking).toMatchObject({ complete: true });
  over.abort();
  expect(await changed).toEqual(["db"]);
});

test("a task in this process is a recipient like any worker, bound by the broker's destinations", async () => {
  const { eu, us } = await twoRegions({ home: { rules: [{ ...rule, destinations: ["db.test:5432"] }] } });
  const expiresAt = Date.now() + 60_000;
  eu.secrets["secret/acme/db"] = () => ({ content: { password: new Secret("eu-canary") }, expiresAt });
  const release = await us.resolve("db", { workload, inProcess: true });
  expect(release).toMatchObject({
    outcome: "brokered",
    confinedTo: [EU],
    expiresAt,
    credential: { destinations: [["db.test:5432"]] },
  });
  expect(revealForTemplate(release.credential)).toEqual({ password: "eu-canary" });
  await expect(us.resolve("db", { workload, inProcess: true, forFreeCode: true })).rejects.toMatchObject(
    code("destination_forbidden"),
  );
});

test("a stored credential is brokered from the home region's store", async () => {
  const { eu, us } = await twoRegions({ abroad: { keychain: [{ name: "db", credential: "orders", ...strict }] } });
  eu.store("orders", "basic", { password: "stored-canary" });
  expect((await us.resolve("db", { inProcess: true })).credential.type).toBe("basic");
});

test("a server with no settings for the provider still asks the broker", async () => {
  const { us } = await twoRegions({ abroad: { providers: { vault: { regions: { [US]: {} } } } } });
  expect((await askSealed(us)).outcome).toBe("brokered");
});

test.each([
  ["the entry", { keychain: [{ ...db, no_broker_fallback: true }] }],
  [
    "an entry that points at it",
    {
      keychain: [
        { name: "db", credential: "real", no_broker_fallback: true },
        { ...db, name: "real" },
      ],
    },
  ],
  ["a rule", { rules: [{ ...rule, no_broker_fallback: true }] }],
  ["the switch", { brokering: false }],
])("%s keeps the broker from being called", async (_, abroad) => {
  const { us, broker } = await twoRegions({ abroad });
  await expect(askSealed(us)).rejects.toMatchObject(code("residency_violation"));
  expect(broker.requests).toEqual([]);
});

test.each([
  ["its own rule", { home: { rules: [{ ...rule, no_broker_fallback: true }] } }, "residency_violation", "denied"],
  ["its switch", { home: { brokering: false } }, "residency_violation", "denied"],
  ["being in another region", { home: { region: CENTRAL } }, "residency_violation", "denied"],
  ["the peer's grant", { peer: { allow: ["db", "vault:secret/globex/**"] } }, "forbidden", "forbidden"],
  ["the caller being no peer", { peer: { roles: ["admin"] } }, "forbidden", "forbidden"],
])("the broker refuses because of %s, and its refusal is ours", async (_, setup, expected, outcome) => {
  const { eu, us } = await twoRegions(setup);
  await expect(askSealed(us)).rejects.toMatchObject(code(expected));
  expect(us.records).toMatchObject([{ outcome }]);
  expect(eu.records).toMatchObject([{ outcome, request_id: us.records[0]?.request_id }]);
  expect(eu.calls).toEqual([]);
});

test.each([
  [{ residency: "none" }, {}],
  [{ residency: "advisory", allowed_regions: [US] }, {}],
  [{ residency: "none" }, { region: undefined, regionSource: undefined }],
])("a peer that claims %j is refused by the broker's rules", async (claim, peer) => {
  const { eu } = await twoRegions({ home: { rules: [{ ...rule, no_broker_fallback: true }] } });
  const entry = { provider: "vault", ref: "secret/acme/db", ...claim };
  const request = {
    alias: "db",
    worker_public_key_b64: publicKey,
    expected_entry_region: EU,
    recipient_region: EU,
    entry,
  };
  const refused = eu.keychain.serveBroker(request as any, client({ roles: ["peer"], region: US, ...(peer as object) }));
  await expect(refused).rejects.toMatchObject(code("residency_violation"));
});

test("a peer's references are never rendered, and its request is never passed on", async () => {
  const { eu, us, broker } = await twoRegions();
  const peer = client({ roles: ["peer"], region: CENTRAL });
  const request = { alias: "db", worker_public_key_b64: publicKey, expected_entry_region: EU };
  await expect(
    eu.keychain.serveBroker({ ...request, entry: { provider: "vault", ref: "secret/{{ 'acme' }}/db" } }, peer),
  ).rejects.toMatchObject(code("secret_not_found"));
  await expect(askSealed(us, { caller: peer })).rejects.toMatchObject(code("residency_violation"));
  expect(broker.requests).toEqual([]);
});

test("NoETL's own request, with only an alias, gets a granted entry of the broker's", async () => {
  const { eu } = await twoRegions({
    home: { keychain: [{ name: "db", provider: "vault", ref: "secret/acme/db", ...strict }] },
  });
  const request = {
    alias: "db",
    worker_public_key_b64: publicKey,
    expected_entry_region: EU,
    execution_id: 9007199254740993n,
  };
  const reply = await eu.keychain.serveBroker(request, client({ roles: ["peer"], region: US, allow: ["db"] }));
  expect(JSON.parse(`${open(reply, privateKey)}`).data.value).toBe("eu-canary");
  expect(eu.records).toMatchObject([{ execution_id: "9007199254740993", outcome: "brokered" }]);
});

test("a provider's refusal at home stands, with a broker at hand", async () => {
  const { eu, us, broker } = await twoRegions({ abroad: { region: EU } });
  us.secrets["secret/acme/db"] = failWith("provider_denied");
  await expect(askSealed(us, { caller: client() })).rejects.toMatchObject(code("provider_denied"));
  expect([broker.requests, eu.calls]).toEqual([[], []]);
});

test("what is derived from a brokered secret is computed only for a recipient in this process", async () => {
  const { us, broker } = await twoRegions();
  const request = {
    entries: entries({ name: "dsn", kind: "static", map: { url: "pg://app:{{ keychain.db.password }}@db" } }),
    workload,
  };
  await expect(askSealed(us, { ...request, name: "dsn" })).rejects.toMatchObject(code("residency_violation"));
  expect(broker.requests).toEqual([]);
  expect(await us.read("dsn", { ...request, inProcess: true })).toEqual({ url: "pg://app:eu-canary@db" });
  expect(us.records.at(-1)).toMatchObject({ outcome: "brokered", home_region: EU });
});

test.each<[string, Handler]>([
  ["hangs", () => undefined],
  ["hangs in mid-reply", (_, response) => void response.write("{")],
  ["resets", (_, response) => void response.destroy()],
  ["answers garbage", (_, response) => response.end("<html>backend-canary")],
  [
    "answers at too great a length",
    (_, response) => response.end(`{"alg":"","v":1,"eph_pub":"","ciphertext":"${"A".repeat(2 ** 24)}"}`),
  ],
  ["throttles", (_, response) => response.writeHead(429, { "retry-after": 1 }).end("backend-canary")],
  ["is overloaded", (_, response) => response.writeHead(503).end('{"code":"overloaded","error":"backend-canary"}')],
  ["redirects", (_, response) => response.writeHead(307, { location: "/elsewhere" }).end()],
  [
    "does not know the peer",
    (_, response) => response.writeHead(401).end('{"code":"unauthenticated","error":"backend-canary"}'),
  ],
])(
  "a broker that %s gives a coded error and a record, quoting neither its URL nor its reply",
  async (fault, handler) => {
    const us = await withFakeBroker(handler, fault.startsWith("hangs") ? "300ms" : undefined);
    const error = await askSealed(us).catch((thrown) => thrown);
    expect(error.code).toBe("broker_unavailable");
    expect(JSON.stringify(error)).not.toMatch(/canary|127\.0\.0\.1/);
    expect(us.records).toMatchObject([{ outcome: "failed", code: "broker_unavailable", broker_region: EU }]);
  },
);

test("a replayed envelope is refused by the engine's opener", async () => {
  const { broker } = await twoRegions();
  let first: unknown;
  const us = await withFakeBroker(async ({ url, body }) => {
    first ??= await (
      await fetch(broker.url + url, { method: "POST", body, headers: { authorization: "Bearer peer-token" } })
    ).json();
    return first;
  });
  await us.resolve("db", { workload, inProcess: true });
  await expect(us.resolve("db", { workload, inProcess: true })).rejects.toMatchObject(code("invalid_envelope"));
  expect(us.records.at(-1)).toMatchObject({ outcome: "failed", code: "invalid_envelope" });
});

test.each(["", "AAAA", "not base64", Buffer.alloc(32).toString("base64")])(
  "the recipient %j is refused and recorded before any call",
  async (recipient) => {
    const { us, broker } = await twoRegions();
    await expect(askSealed(us, { recipient })).rejects.toMatchObject(code("invalid_request"));
    expect([us.records, broker.requests]).toMatchObject([[{ outcome: "failed" }], []]);
  },
);

test("a client limited to sealed replies gets no plain one", async () => {
  const { eu } = await twoRegions({ home: { keychain: [db] } });
  const caller = client({ sealedOnly: true });
  await expect(eu.resolve("db", { workload, caller })).rejects.toMatchObject(code("forbidden"));
  expect((await askSealed(eu, { caller })).outcome).toBe("allowed");
});

test("a probe tells a working broker from a misplaced one and a wrong token, reading nothing", async () => {
  const { eu, broker } = await twoRegions();
  const brokers = { [EU]: broker.setting, [CENTRAL]: broker.setting, other: { url: broker.url, token: "wrong" } };
  const health = await testKeychain({ region: US, brokers }).keychain.checkBrokers();
  expect(health.map(({ error }) => error?.message)).toEqual([
    undefined,
    expect.stringContaining("another region"),
    expect.stringContaining("as a peer"),
  ]);
  expect([eu.calls, eu.records]).toEqual([[], []]);
});

test("a broker over TLS is trusted by `ca`, and is shown the client certificate", async () => {
  const [server, own] = [makeCertificate(), makeCertificate("us-server")];
  const demanding = { ...server, ca: own.cert, requestCert: true };
  const { setting } = await serveAsBroker(testKeychain(), {}, demanding);
  const works = async (tls: object) => {
    const [health] = await testKeychain({
      region: US,
      brokers: { [EU]: { ...setting, ...tls } },
    }).keychain.checkBrokers();
    return health?.error === undefined;
  };
  const directory = scratch({ ca: server.cert, ...own });
  expect(await works({ ca: `${directory}/ca`, cert: `${directory}/cert`, key: `${directory}/key` })).toBe(true);
  expect([await works({ ca: server.cert, ...own }), await works({ ca: server.cert }), await works(own)]).toEqual([
    true,
    false,
    false,
  ]);
});
