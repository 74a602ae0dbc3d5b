import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type Socket, connect } from "node:net";
import { join } from "node:path";
import { connect as connectTls } from "node:tls";
import { Agent } from "undici";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { type TestCertificate, makeCertificate, makeChain, testCertificate } from "../support/tls.js";
import { admin, serve } from "./support.js";

afterEach(() => vi.useRealTimers());

const server = testCertificate();
const acme = makeCertificate("acme", "DNS:other.example.com,URI:spiffe://example.com/ns/acme");
const unlisted = makeCertificate("unlisted");
const untrusted = makeCertificate("acme", "URI:spiffe://example.com/ns/acme");

const files = { "cert.pem": server.cert, "key.pem": server.key, "ca.pem": acme.cert + unlisted.cert };
const tls = { cert: "cert.pem", key: "key.pem", client_ca: "ca.pem" };
const mesh = { name: "mesh", certificate: { uri: "spiffe://example.com/ns/*" }, allow: ["{{ claims.common_name }}/*"] };
const settings = { tls, clients: [admin, mesh] };
const options = { files, stored: { "acme/db": {}, db: {} } };
const own = { name: "acme/db" };

function presenting(certificate?: TestCertificate, ca = server.cert) {
  const dispatcher = new Agent({ connect: { ca, ...certificate } });
  onTestFinished(() => dispatcher.destroy());
  return { dispatcher };
}

const BODY = JSON.stringify(own);
const head = (lines = "") => `POST /v1/resolve HTTP/1.1\r\nHost: k\r\n${lines}Content-Length: ${BODY.length}\r\n\r\n`;

const plainSocket = (url: string) => connect(Number(new URL(url).port), "127.0.0.1").on("error", () => undefined);
const asAcme = (socket: Socket) => connectTls({ socket, host: "127.0.0.1", ca: server.cert, ...acme });

/** All that arrives until the connection ends. */
function received(socket: Socket) {
  let text = "";
  socket.on("data", (chunk) => (text += chunk)).on("error", () => undefined);
  return new Promise<string>((resolve) => socket.on("close", () => resolve(text)));
}

const statusesIn = (text: string) => [...text.matchAll(/HTTP\/1\.1 (\d+)/g)].map(([, status]) => Number(status));

test("a certificate identifies a client, and its names fill the grants", async () => {
  const api = await serve(settings, options);
  expect(api.url).toMatch(/^https:/);
  expect((await api.resolve(undefined, own, presenting(acme))).status).toBe(200);
  expect((await api.resolve(undefined, { name: "db" }, presenting(acme))).status).toBe(403);
  expect((await api.records())[0].client).toBe("mesh/spiffe://example.com/ns/acme");
});

test("no certificate, an untrusted one and an unlisted one are each refused, on a resumed session too", async () => {
  const api = await serve(settings, options);
  for (const [certificate, error] of [
    [undefined, /no bearer token/],
    [untrusted, /not trusted/],
    [unlisted, /No client/],
  ] as const) {
    const closing = { ...presenting(certificate), reset: true };
    for (let attempt = 0; attempt < 2; attempt++)
      expect((await api.resolve(undefined, own, closing)).body.error).toMatch(error);
  }
});

test("an intermediate is enough as `client_ca`, and trusts nothing else under its root", async () => {
  const { intermediate, leaf, sibling } = makeChain();
  const api = await serve(settings, { files: { ...files, "ca.pem": intermediate }, stored: { "leaf/db": {} } });
  expect((await api.resolve(undefined, { name: "leaf/db" }, presenting(leaf))).status).toBe(200);
  expect((await api.resolve(undefined, { name: "leaf/db" }, presenting(sibling))).body.error).toMatch(/not trusted/);
});

test("a token decides when there is one", async () => {
  const api = await serve(settings, options);
  expect((await api.resolve("admin", { name: "db" }, presenting())).status).toBe(200);
  expect((await api.resolve("wrong", own, presenting(acme))).status).toBe(401);
});

test("certificates can be compulsory beside tokens, for all but health checks", async () => {
  const api = await serve({ ...settings, tls: { ...tls, require_certificate: true } }, options);
  const statusWith = async (certificate?: TestCertificate) =>
    (await api.resolve("admin", own, presenting(certificate))).status;
  expect([await statusWith(), await statusWith(untrusted), await statusWith(unlisted)]).toEqual([401, 401, 200]);
  expect((await api.call(undefined, "GET /readyz", undefined, presenting())).status).toBe(200);
});

test("a certificate does not vouch for another site's page", async () => {
  const api = await serve(settings, options);
  const headers = { origin: "https://example.com", "sec-fetch-site": "cross-site" };
  expect((await api.resolve(undefined, own, { ...presenting(acme), headers })).status).toBe(401);
});

test("an open connection outlives neither its certificate nor its CA", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const api = await serve(settings, options);
  const connection = presenting(acme);
  const status = async () => (await api.resolve(undefined, own, connection).catch(() => undefined))?.status;
  const today = Date.now();
  expect(await status()).toBe(200);
  vi.setSystemTime(today + 3 * 86_400_000);
  expect(await status()).toBe(401);
  vi.setSystemTime(today);
  expect(await status()).toBe(200);

  writeFileSync(join(api.cwd, "ca.pem"), unlisted.cert);
  await api.reload(settings);
  expect(await status()).not.toBe(200);
  expect(await status()).toBe(401);
});

test("a connection that was accepted under the old CA cannot shake hands after the reload", async () => {
  const api = await serve(settings, options);
  const early = plainSocket(api.url);
  // Connections are accepted in order.
  await once(early, "connect");
  await api.call(undefined, "GET /healthz", undefined, presenting());
  writeFileSync(join(api.cwd, "ca.pem"), unlisted.cert);
  await api.reload(settings);
  const late = asAcme(early);
  late.write(head("Connection: close\r\n") + BODY);
  expect(await received(late)).toBe("");
  expect(await api.records()).toEqual([]);
});

test("a request that is in progress when the CA changes is its connection's last", async () => {
  const api = await serve(settings, options);
  const socket = asAcme(plainSocket(api.url));
  const text = received(socket);
  socket.write(head("Expect: 100-continue\r\n"));
  await once(socket, "data");
  writeFileSync(join(api.cwd, "ca.pem"), unlisted.cert);
  await api.reload(settings);
  socket.write(BODY + head() + BODY);
  expect(statusesIn(await text)).toEqual([100, 200]);
  expect(await text).toContain("connection: close");
  expect(await api.records()).toHaveLength(1);
});

test("a reload that leaves the CA as it is closes no connection", async () => {
  const api = await serve(settings, options);
  const socket = asAcme(plainSocket(api.url));
  const text = received(socket);
  socket.write(head() + BODY);
  await once(socket, "data");
  await api.reload(settings);
  socket.write(head("Connection: close\r\n") + BODY);
  expect(statusesIn(await text)).toEqual([200, 200]);
});

test("a handshake that never ends is given up", async () => {
  const api = await serve({ ...settings, limits: { receive: "50ms" } }, options);
  const [silent, partial] = [plainSocket(api.url), plainSocket(api.url)];
  partial.write(Buffer.from([22, 3, 1, 2, 0, 1]));
  expect(await Promise.all([received(silent), received(partial)])).toEqual(["", ""]);
});

test("a shutdown waits a moment for a handshake, and no longer", async () => {
  const api = await serve({ ...settings, limits: { receive: "1h", shutdown: "1h" } }, options);
  const [late, silent] = [plainSocket(api.url), plainSocket(api.url)];
  const unanswered = received(silent);
  // Connections are accepted in order.
  await once(asAcme(plainSocket(api.url)), "secureConnect");
  const closed = api.close();
  const socket = asAcme(late);
  socket.write(head() + BODY);
  expect(statusesIn(await received(socket))).toEqual([200]);
  await closed;
  expect(await unanswered).toBe("");
});

test.each([1, 2])("after %i replies larger than its buffer, a connection is idle like any other", async (count) => {
  const stored = { "acme/db": { password: "p".repeat(100_000) } };
  const api = await serve({ ...settings, limits: { shutdown: "1h" } }, { files, stored });
  const socket = asAcme(plainSocket(api.url));
  const text = received(socket);
  for (let asked = 0; asked < count; asked++) {
    socket.write(head() + BODY);
    await new Promise((whole) => socket.on("data", (chunk) => String(chunk).endsWith('"}') && whole(undefined)));
  }
  await api.close();
  expect(statusesIn(await text)).toEqual(Array(count).fill(200));
});

test("a reload takes up a new certificate, unless its key does not match", async () => {
  const api = await serve(settings, options);
  const renewed = makeCertificate("renewed");
  const health = async (ca: string) =>
    (await api.call(undefined, "GET /healthz", undefined, presenting(undefined, ca))).status;
  writeFileSync(join(api.cwd, "cert.pem"), renewed.cert);
  await expect(api.reload(settings)).rejects.toThrow("`tls.key` is not the key of `tls.cert`");
  expect(await health(server.cert)).toBe(200);
  writeFileSync(join(api.cwd, "key.pem"), `\uFEFF${renewed.key.replaceAll("\n", "\r\n")}`);
  await api.reload(settings);
  expect(await health(renewed.cert)).toBe(200);
});

test.each([
  [{ "ca.pem": "not PEM" }, /`tls.client_ca`.*holds no certificate/],
  [{ "key.pem": "" }, /`tls.key` is not the key/],
])("a bad file stops the server from starting: %j", async (bad, message) => {
  await expect(serve(settings, { files: { ...files, ...bad } })).rejects.toThrow(message);
});
