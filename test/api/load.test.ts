// Clients that send faster than they read, or that read nothing.
import { once } from "node:events";
import { type Socket, connect } from "node:net";
import { text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { describe, expect, onTestFinished, test } from "vitest";
import { testCertificate } from "../support/tls.js";
import { PASSWORD, admin, client, serve } from "./support.js";

const clients = [admin, client("scraper", { roles: ["metrics"] })];
const LARGE = 100_000;
const stored = { db: { password: PASSWORD }, large: { pem: "x".repeat(LARGE) } };

function post(name: string, id = 0) {
  const body = JSON.stringify({ name, execution_id: id });
  return `POST /v1/resolve HTTP/1.1\r\nHost: k\r\nAuthorization: Bearer admin\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
}

function open(url: string) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => undefined);
  onTestFinished(() => void socket.destroy());
  return socket;
}

const statusesIn = (replies: string) => [...replies.matchAll(/HTTP\/1\.1 (\d+)/g)].map(([, status]) => Number(status));

async function gauge(api: Awaited<ReturnType<typeof serve>>, name: string) {
  return Number(
    new RegExp(`^keyward_http_${name} (\\d+)`, "m").exec((await api.call("scraper", "GET /metrics")).text)![1],
  );
}

describe("a client that pipelines and stops reading", () => {
  test("has one reply held for it, and gets all of them when it reads again", async () => {
    const api = await serve({ clients }, { stored });
    const socket = open(api.url).pause();
    socket.end(post("large").repeat(200));
    await expect.poll(() => gauge(api, "unsent_bytes"), { timeout: 20_000 }).toBeGreaterThan(0);
    expect(await gauge(api, "unsent_bytes")).toBeLessThan(2 * LARGE);
    expect((await api.records()).length).toBeLessThan(200);
    expect(statusesIn(await text(socket))).toEqual(Array(200).fill(200));
    expect(await gauge(api, "unsent_bytes")).toBe(0);
  });

  test("is disconnected after `limits.send`", async () => {
    const api = await serve({ clients, limits: { send: "100ms" } }, { stored });
    const socket = open(api.url).pause();
    socket.write(post("large").repeat(1_000));
    // A paused socket learns of its end only by writing.
    await expect.poll(() => !socket.write("\r\n") && socket.destroyed, { timeout: 20_000 }).toBe(true);
    expect(await gauge(api, "unsent_bytes")).toBe(0);
    expect((await api.records()).length).toBeLessThan(1_000);
  });

  test("uses up the room for large replies, and small ones still go out", async () => {
    const api = await serve({ clients, limits: { reply_bytes: LARGE } }, { stored });
    const socket = open(api.url).pause();
    socket.write(post("large").repeat(1_000));
    const large = async () => (await api.resolve("admin", { name: "large" })).body.code;
    await expect.poll(large, { timeout: 20_000 }).toBe("overloaded");
    expect((await api.resolve("admin")).status).toBe(200);
    socket.destroy();
    await expect.poll(large, { timeout: 20_000 }).toBeUndefined();
  });
});

test.each([
  ["1,024 on a connection", [1_025]],
  ["16,384 in all", [...Array(15).fill(1_024), 1_023, 2]],
])("pipelined requests may wait, %s, and the next is refused in its turn", async (_, counts) => {
  const api = await serve({ clients });
  let proceed!: () => void;
  const held = new Promise<void>((resolve) => (proceed = resolve));
  const { ready } = api.keyward.audit;
  api.keyward.audit.ready = () => held.then(ready);
  const get = (path: string) => `GET ${path} HTTP/1.1\r\nHost: k\r\n\r\n`;
  const sockets = counts.map(() => open(api.url));
  for (const [index, socket] of sockets.entries()) {
    await new Promise((written) => socket.write(get("/readyz") + get("/healthz").repeat(counts[index]), written));
    await api.call(undefined, "GET /healthz");
  }
  proceed();
  const replies = await Promise.all(sockets.map((socket) => text(socket.end())));
  const served = counts.reduce((sum, count) => sum + 1 + count, -1);
  expect(statusesIn(replies.join(""))).toEqual([...Array(served).fill(200), 503]);
});

test("a request that is not HTTP is refused after the replies to those before it", async () => {
  const socket = open((await serve({ clients })).url);
  socket.write(`${post("db")}${post("db")}nonsense\r\n\r\n`);
  expect(statusesIn(await text(socket))).toEqual([200, 200, 400]);
});

test("over TLS, a client that pipelines and closes its side gets every reply, in order", async () => {
  const { cert, key } = testCertificate();
  const api = await serve(
    { clients, tls: { cert: "cert.pem", key: "key.pem" } },
    { stored, files: { "cert.pem": cert, "key.pem": key } },
  );
  const socket: Socket = connectTls({
    socket: open(api.url),
    host: "127.0.0.1",
    ca: cert,
    allowHalfOpen: true,
  } as object);
  await once(socket, "secureConnect");
  const names = Array.from({ length: 30 }, (_, index) => ["db", "large", "absent"][index % 3]);
  const replies = await text(socket.end(names.map(post).join("")));
  expect(statusesIn(replies)).toEqual(names.map((name) => (name === "absent" ? 404 : 200)));
});

test("metrics are served at the limit of requests in progress", async () => {
  const api = await serve({ clients, limits: { in_flight: 1 } });
  open(api.url).write(post("db").slice(0, -1));
  await expect.poll(() => gauge(api, "requests_in_flight")).toBe(1);
  expect((await api.resolve("admin")).body.code).toBe("overloaded");
});

describe("a body nested 200 levels deep is served, and one of 201 is refused", () => {
  const nested = (levels: number) => JSON.parse("[".repeat(levels) + "]".repeat(levels));
  const content = JSON.stringify({
    apiVersion: "noetl.io/v2",
    kind: "Playbook",
    metadata: { name: "deep" },
    workflow: [{ step: "start", tool: { kind: "noop", result: "{{ [[workload.a]] }}" } }],
  });

  test("by a resolve, and by a stored credential", async () => {
    const api = await serve({ clients });
    const resolve = (levels: number) => api.resolve("admin", { name: "db", workload: { a: nested(levels - 2) } });
    const store = (levels: number) =>
      api.call("admin", "POST /api/credentials", { name: "deep", type: "generic", data: { a: nested(levels - 2) } });
    expect(
      [await resolve(200), await resolve(201), await store(200), await store(201)].map(({ status }) => status),
    ).toEqual([200, 413, 200, 413]);
    expect((await api.resolve("admin", { name: "deep" })).body.data).toEqual({ a: nested(198) });
  });

  test("by an execution, whose result may be as deep", async () => {
    const api = await serve({ clients });
    await api.call("admin", "POST /api/catalog/register", { content });
    const start = (levels: number) =>
      api.call("admin", "POST /api/execute", { path: "deep", payload: { a: nested(levels - 2) } });
    expect((await start(201)).status).toBe(413);
    const { execution_id: id } = (await start(200)).body;
    const progress = () => api.keyward.engine.executions.progress(id);
    await expect.poll(async () => (await progress()).status, { timeout: 20_000 }).not.toBe("RUNNING");
    expect(await progress()).toMatchObject({ status: "COMPLETED", steps: { start: { data: nested(200) } } });
  });
});

test("of many resolves at once, exactly those that name an execution of this server get its entries", async () => {
  const api = await serve({ clients });
  const content = JSON.stringify({
    apiVersion: "noetl.io/v2",
    kind: "Playbook",
    metadata: { name: "own" },
    keychain: [{ name: "own", kind: "static", map: { key: PASSWORD } }],
    workflow: [{ step: "start", tool: { kind: "noop" } }],
  });
  await api.call("admin", "POST /api/catalog/register", { content });
  const { execution_id: known } = (await api.call("admin", "POST /api/execute", { path: "own" })).body;
  const ids = Array.from({ length: 100 }, (_, index) => ([0, 63, 64, 99].includes(index) ? known : `${index}`));
  const requests = ids.map((execution_id) => ({ name: "own", execution_id }));
  const { results } = (await api.call("admin", "POST /v1/resolve/batch", { requests })).body;
  expect(results.map(({ data, code }: any) => data?.key ?? code)).toEqual(
    ids.map((id) => (id === known ? PASSWORD : "entry_not_found")),
  );
});
