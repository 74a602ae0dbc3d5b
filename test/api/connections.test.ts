import { once } from "node:events";
import { connect } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { PASSWORD, client, serve } from "./support.js";

const clients = [client("worker", { allow: ["db"] }), client("nobody")];
const LAST = "GET /healthz HTTP/1.1\r\nHost: k\r\nConnection: close\r\n\r\n";

function post({ body = '{"name":"db"}', token = "worker" } = {}) {
  const head = ["POST /v1/resolve HTTP/1.1", "Host: k", `Authorization: Bearer ${token}`];
  return `${head.join("\r\n")}\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
}

async function open(url: string) {
  const socket = connect({ port: Number(new URL(url).port), host: "127.0.0.1", noDelay: true });
  let received = "";
  socket.on("data", (chunk) => (received += chunk)).on("error", () => undefined);
  const closed = new Promise<string>((resolve) => socket.on("close", () => resolve(received)));
  await once(socket, "connect");
  const replies = () => received.split(/(?=HTTP\/1\.1 \d)/).filter((reply) => reply.endsWith("}"));
  /** Sends a request and waits for its reply, or for the end of the connection. */
  async function ask(request: string) {
    const before = replies().length;
    socket.write(request, "latin1");
    while (replies().length === before && !socket.destroyed) await nextTurn();
    return replies()[before];
  }
  return { socket, closed, ask, replies };
}

test("each request of a connection is judged by its own token", async () => {
  const connection = await open((await serve({ clients })).url);
  const statuses = [];
  for (const token of ["worker", "worker", "nobody", "wrong!", "worker"]) {
    statuses.push((await connection.ask(post({ token }))).slice(9, 12));
  }
  expect(statuses).toEqual(["200", "200", "403", "401", "200"]);
  connection.socket.destroy();
});

test("requests are answered once and in order, wherever the bytes are cut", async () => {
  const api = await serve({ clients });
  const bytes = post() + post({ token: "nobody" }) + post() + LAST;
  const ends = [post().length, 2 * post().length];
  const cuts = fc.uniqueArray(fc.oneof(fc.constantFrom(...ends), fc.nat(bytes.length)), { maxLength: 3 });
  await fc.assert(
    fc.asyncProperty(cuts, async (places) => {
      const { socket, closed, replies } = await open(api.url);
      const edges = [0, ...places.sort((a, b) => a - b), bytes.length];
      for (const [index, edge] of edges.slice(1).entries()) {
        socket.write(bytes.slice(edges[index], edge));
        await nextTurn();
      }
      await closed;
      expect(replies().map((reply) => reply.slice(9, 12))).toEqual(["200", "403", "200", "200"]);
    }),
    { seed: 1, numRuns: 40 },
  );
  expect(await api.records()).toHaveLength(3 * 40);
});

test("a client that closes its side still gets its reply", async () => {
  const { socket, closed } = await open((await serve({ clients })).url);
  socket.end(post());
  expect(await closed).toContain(PASSWORD);
});

test("a connection that says nothing is closed, and an idle one does not hold up a shutdown", async () => {
  const api = await serve({ clients, limits: { receive: "50ms", shutdown: "1h" } });
  const [silent, idle] = await Promise.all([open(api.url), open(api.url)]);
  await idle.ask(post());
  expect(await silent.closed).toBe("");
  expect(await idle.ask(post())).toContain(PASSWORD);
  await Promise.all([api.close(), idle.closed]);
});

test("a shutdown answers a first request that was on its way, and does not wait for one that never comes", async () => {
  const api = await serve({ clients, limits: { receive: "1h", shutdown: "1h" } });
  const [late, silent] = await Promise.all([open(api.url), open(api.url)]);
  // Connections are accepted in order.
  await api.call(undefined, "GET /healthz");
  const closed = api.close();
  expect(await late.ask(post())).toContain(PASSWORD);
  await closed;
  expect(await silent.closed).toBe("");
});
