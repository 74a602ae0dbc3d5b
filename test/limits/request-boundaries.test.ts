import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { admin, client, serve } from "../api/support.js";

type Api = Awaited<ReturnType<typeof serve>>;

const KIB = 1024;
const x = (length: number) => "x".repeat(length);
const times = <T>(count: number, make: (n: number) => T) => Array.from({ length: count }, (_, n) => make(n));
const nested = (depth: number) => `${"[".repeat(depth)}${"]".repeat(depth)}`;

/** Gives the status, and reads no stream to its end. */
async function post({ url }: Api, path: string, body: unknown, headers: object = {}) {
  const sent = typeof body === "string" ? body : JSON.stringify(body);
  const reply = await fetch(url + path, {
    method: "POST",
    headers: { authorization: "Bearer admin", ...headers },
    body: sent,
  });
  await reply.body?.cancel();
  return reply.status;
}

/** Node counts the target, the headers' names and values, and one byte more. */
async function withHeaders({ url }: Api, bytes: number) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  const counted = "/healthz".length + "hosta".length + "connectionclose".length + "x".length + 1;
  socket.write(`GET /healthz HTTP/1.1\r\nhost: a\r\nconnection: close\r\nx: ${x(bytes - counted)}\r\n\r\n`);
  return Number((await text(socket)).slice(9, 12));
}

const exception = { entry: "db", client: "worker", owner: "me", reason: "test" };

// prettier-ignore
test.each<[what: string, limit: number, within: number, past: number, attempt: (api: Api, size: number) => Promise<number>]>([
  ["a body", 4 * KIB * KIB, 200, 413, (api, n) => post(api, "/v1/resolve", '{"name":"db"}'.padEnd(n))],
  ["headers", 32 * KIB, 200, 413, withHeaders],
  ["nesting of a body", 200, 200, 413, (api, n) => post(api, "/v1/resolve", `{"name":"db","workload":{"a":${nested(n - 2)}}}`)],
  ["a Vault login", 64 * KIB, 400, 413, (api, n) => post(api, "/v1/auth/jwt/login", '{"jwt":"unknown"}'.padEnd(n))],
  ["a sign-in", 64 * KIB, 401, 413, (api, n) => post(api, "/console/sign-in", "token=unknown&a=".padEnd(n, "x"), { origin: api.url })],
  ["a batch", 100, 200, 413, (api, n) => post(api, "/v1/resolve/batch", { requests: times(n, () => ({ name: "db" })) })],
  ["a watch's entries", 100, 200, 413, (api, n) => post(api, "/v1/watch", { names: times(n, () => "db") })],
  ["an id", 64, 200, 400, (api, n) => post(api, "/v1/resolve", { name: "db", execution_id: "1".repeat(n) })],
  ["an entry's name", 512, 404, 400, (api, n) => post(api, "/v1/resolve", { name: x(n) })],
  ["a cancellation's reason", 1_000, 404, 400, (api, n) => post(api, "/api/executions/1/cancel", { reason: x(n) })],
  ["a rotation's batch", 10_000, 200, 400, (api, n) => post(api, "/api/internal/wallet/rotate-kek", { batch_size: n })],
  ["a worker's name", 256, 200, 400, (api, n) => post(api, "/api/worker/pool/register", { name: x(n) })],
  ["a worker's registration", 64 * KIB, 200, 413, (api, n) => {
    const details = { uri: "", status: "ready", labels: null, capabilities: null, capacity: null, runtime: null };
    return post(api, "/api/worker/pool/register", { name: "w", uri: x(n - JSON.stringify(details).length) });
  }],
  ["an exception's seconds", 30 * 86_400, 200, 400, (api, n) => post(api, "/v1/exceptions", { ...exception, for: `${n}s` })],
])("%s may be %d (status %d), and one more gets %d", async (_, limit, within, past, attempt) => {
  const api = await serve({ clients: [admin, client("worker", { allow: ["db"] })] });
  expect([await attempt(api, limit), await attempt(api, limit + 1)]).toEqual([within, past]);
});
