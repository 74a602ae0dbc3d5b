import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { PASSWORD, admin, client, serve } from "./support.js";

const worker = client("worker", { allow: ["db"] });

/** A resolve that the server has taken up, and whose body comes only on `finish`. */
async function heldOpen(url: string) {
  const headers = { authorization: "Bearer worker", expect: "100-continue" };
  const held = request(`${url}/v1/resolve`, { method: "POST", headers });
  const response = once(held, "response");
  response.catch(() => undefined);
  await once(held, "continue");
  return {
    response,
    abort: () => held.destroy(),
    async finish(body = '{"name":"db"}') {
      held.end(body);
      return JSON.parse(await text((await response)[0]));
    },
  };
}

async function sendRaw(url: string, bytes: string) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  socket.write(bytes);
  return JSON.parse(/\{.*\}/s.exec(await text(socket))![0]);
}

describe("every error has the one shape", () => {
  test("an unknown route, and a known one under another method", async () => {
    const api = await serve({ clients: [worker] });
    expect((await api.call("worker", "GET /v2/resolve")).body).toMatchObject({ status: 404, code: "not_found" });
    const { body, headers } = await api.call("worker", "GET /v1/resolve");
    expect([body.code, headers.allow]).toEqual(["method_not_allowed", "POST"]);
  });

  test("a body that is not a request, without being quoted", async () => {
    const api = await serve({ clients: [worker] });
    const bodies = [
      `{"name": ${PASSWORD}}`,
      "",
      "[]",
      "null",
      '{"name":"db","workload":[]}',
      Buffer.from("ff7b7d", "hex"),
    ];
    for (const body of [...bodies, '{"name":"db","execution_id":1e400}', '{"name":"db","execution_id":1.5}']) {
      const reply = await api.call("worker", "POST /v1/resolve", body);
      expect(reply.body.code).toBe("invalid_request");
      expect(reply.text).not.toContain(PASSWORD);
    }
  });

  test("a request that is not HTTP, has a bad host or has enormous headers", async () => {
    const { url } = await serve({ clients: [worker] });
    expect(await sendRaw(url, "hello\r\n\r\n")).toMatchObject({ status: 400, code: "invalid_request" });
    expect(await sendRaw(url, "GET /healthz HTTP/1.0\r\nHost: a b\r\n\r\n")).toMatchObject({ code: "invalid_request" });
    expect(await sendRaw(url, `GET / HTTP/1.1\r\nX: ${"x".repeat(33_000)}\r\n\r\n`)).toMatchObject({
      code: "too_large",
    });
  });

  test("a NUL, which no store could look up", async () => {
    const api = await serve({ clients: [admin] });
    expect((await api.call("admin", "GET /api/executions/1%00")).body.code).toBe("invalid_request");
    expect((await api.call("admin", "POST /api/execute", { path: "a\0" })).body.code).toBe("invalid_request");
  });

  test("an unexpected fault, without its message", async () => {
    const api = await serve({ clients: [worker] });
    vi.spyOn(api.keyward.keychain, "resolve").mockRejectedValue(new TypeError(PASSWORD));
    const reply = await api.resolve("worker");
    expect(reply.body).toMatchObject({ status: 500, code: "internal" });
    expect(reply.text).not.toContain(PASSWORD);
  });
});

test("a body is read as it is really sent: with a byte order mark, under curl's default type", async () => {
  const api = await serve({ clients: [worker] });
  const headers = { "content-type": "application/x-www-form-urlencoded", authorization: "bearer  worker" };
  expect((await api.call(undefined, "POST /v1/resolve", '\uFEFF{"name":"db"}\r\n', { headers })).status).toBe(200);
});

test("starting a server leaves the host's Request and Response alone", async () => {
  await serve({ clients: [worker] });
  expect(await fetch("data:,")).toSatisfy((reply) => Object.getPrototypeOf(reply) === Response.prototype);
});

describe("limits", () => {
  test("a body over the limit is refused, whether or not it declares its length", async () => {
    const api = await serve({ clients: [worker], limits: { body_bytes: 100 } });
    expect((await api.call("worker", "POST /v1/resolve", '{"name":"db"}'.padEnd(100))).status).toBe(200);
    expect((await api.call("worker", "POST /v1/resolve", '{"name":"db"}'.padEnd(101))).status).toBe(413);
    expect(await (await heldOpen(api.url)).finish(" ".repeat(101))).toMatchObject({ code: "too_large" });
  });

  test.each([
    ["POST /v1/resolve", (size: number) => ({ name: "db", execution_id: "1".repeat(size) }), 64],
    ["POST /api/executions/1/cancel", (size: number) => ({ reason: "r".repeat(size) }), 1_000],
    ["POST /api/internal/wallet/rotate-kek", (size: number) => ({ batch_size: size }), 10_000],
    ["POST /api/worker/pool/register", (size: number) => ({ name: "w".repeat(size) }), 256],
  ])("%s takes a field at its limit, and refuses one past it", async (route, bodyOf, limit) => {
    const api = await serve({ clients: [admin] });
    expect((await api.call("admin", route, bodyOf(limit))).body.code).not.toBe("invalid_request");
    expect((await api.call("admin", route, bodyOf(limit + 1))).body.code).toBe("invalid_request");
  });

  test("deep nesting and a long name are refused", async () => {
    const api = await serve({ clients: [worker] });
    const nested = `{"name":"db","workload":{"a":${"[".repeat(100_000)}${"]".repeat(100_000)}}}`;
    expect((await api.call("worker", "POST /v1/resolve", nested)).body.code).toBe("too_large");
    expect((await api.resolve("worker", { name: "n".repeat(513) })).body.code).toBe("invalid_request");
    expect((await api.call("worker", `GET /api/credentials/${"n".repeat(513)}`)).body.code).toBe("invalid_request");
  });

  test("a request that never finishes arriving is cut off", async () => {
    const { url } = await serve({ clients: [worker], limits: { receive: "50ms" } });
    const head = "POST /v1/resolve HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer worker\r\nContent-Length: 9\r\n\r\n{";
    expect((await sendRaw(url, head)).error).toBe("The request took too long to arrive.");
  });

  test("overload is shed with 503, spares health checks, and passes", async () => {
    const api = await serve({ clients: [worker], limits: { in_flight: 2 } });
    const [first, second] = [await heldOpen(api.url), await heldOpen(api.url)];
    const shed = await api.resolve("worker");
    expect([shed.status, shed.body.code, shed.headers["retry-after"]]).toEqual([503, "overloaded", "1"]);
    expect((await api.call(undefined, "GET /healthz")).status).toBe(200);

    // A caller that goes away gives its place back too.
    first.abort();
    await expect.poll(async () => (await api.resolve("worker")).status, { timeout: 10_000 }).toBe(200);
    expect((await second.finish()).data).toEqual({ password: PASSWORD });
    const { results } = (
      await api.call("worker", "POST /v1/resolve/batch", { requests: Array(3).fill({ name: "db" }) })
    ).body;
    expect(results.map((result: any) => result.code)).toEqual([undefined, undefined, "overloaded"]);
  });
});

describe("shutdown", () => {
  test("lets a request in progress finish, and takes no new one", async () => {
    const api = await serve({ clients: [worker] });
    const held = await heldOpen(api.url);
    const closed = api.close();
    await expect(api.resolve("worker")).rejects.toMatchObject({ code: "ECONNREFUSED" });
    expect((await held.finish()).data).toEqual({ password: PASSWORD });
    await closed;
  });

  test("waits 10 seconds for requests, and no longer", async () => {
    const api = await serve({ clients: [worker] });
    const [inTime, late] = [await heldOpen(api.url), await heldOpen(api.url)];
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const closed = api.close();
    await vi.advanceTimersByTimeAsync(9_999);
    expect((await inTime.finish()).data).toEqual({ password: PASSWORD });
    vi.advanceTimersByTime(1);
    await expect(late.response).rejects.toMatchObject({ code: "ECONNRESET" });
    await closed;
  });
});

test("a port that is taken is a coded error", async () => {
  const { url } = await serve({ clients: [admin] });
  await expect(serve({ listen: new URL(url).host })).rejects.toMatchObject({
    code: "invalid_config",
    hint: /using the port/,
  });
});

describe("reload", () => {
  test("adds, changes and removes clients", async () => {
    const api = await serve({ clients: [worker, client("leaver", { allow: ["db"] })] });
    await api.reload({ clients: [client("worker"), client("joiner", { allow: ["db"] })] });
    const replies = await Promise.all(["worker", "leaver", "joiner"].map((token) => api.resolve(token)));
    expect(replies.map(({ status }) => status)).toEqual([403, 401, 200]);
  });

  test.each([
    [{ clients: [admin, { name: "a", token: { env: "UNSET" } }] }, /Client `a`.*UNSET/],
    [{ clients: [admin, { name: "a", token: "admin" }] }, /token is that of `admin`/],
    [{ clients: [admin, { name: "a", token: "two words" }] }, /header cannot carry/],
    [{ clients: [admin], listen: 1 }, /cannot change `listen`/],
  ])("that fails leaves the old settings in force: %j", async (settings, message) => {
    const api = await serve({ clients: [worker] });
    await expect(api.reload(settings)).rejects.toThrow(message);
    expect([(await api.resolve("worker")).status, (await api.resolve("admin")).status]).toEqual([200, 401]);
  });
});
