import { expect, test, vi } from "vitest";
import { decodeProgram } from "../../src/engine/tools/scripts/index.js";
import { parseServers } from "../../src/engine/tools/sockets.js";
import { poll } from "../../src/engine/tools/subscription/poll.js";
import { afterWaitingForRoom } from "../engine/tools/contract.js";
import { credential, startTools } from "../engine/tools/harness.js";
import { hurry, watchTimers } from "../support/deadlines.js";
import { startHttp } from "../support/http.js";
import { startTcp } from "../support/tcp.js";

test("an address names at most 32 servers", () => {
  const parse = (count: number) => parseServers(Array(count).fill("example.com").join(), ["nats"], 4222);
  expect(parse(32)).toHaveLength(32);
  expect(() => parse(33)).toThrow("up to 32");
});

test("a program that is a megabyte of space and no base64 is refused without backtracking", () => {
  expect(() => decodeProgram("code_b64", `${" ".repeat(2 ** 20)}!`)).toThrow("not base64");
});

test("a poll's wait is lowered to its limit, and acknowledging is given 10 seconds", async () => {
  const message = { id: "1", ackId: "1", payload: Buffer.from("{}"), attributes: {}, metadata: {} };
  const receive = vi.fn(async () => [message]);
  const settle = async (_ids: string[], _verdict: object, signal: AbortSignal) => (signal.throwIfAborted(), []);
  const afterJournal = vi.fn();
  const { signal } = new AbortController();
  await poll({ fields: { timeout_ms: 5_001 }, afterJournal } as any, { receive, settle } as any, true, {
    signal,
  } as any);
  expect(receive).toHaveBeenCalledWith({ batch: 100, waitMs: 5_000 }, signal);
  hurry(10_000);
  await expect(afterJournal.mock.calls[0][0]()).rejects.toThrow("deadline");
});

const ENDLESS = "SELECT count(*) FROM range(1000000000000000) WHERE range % 7 = 0";

// The contract of tools covers the other kinds.
test.each<[string, number, string, (address: string) => object]>([
  [
    "duckdb",
    30_000,
    "30s",
    (address) => ({ script: { source: { type: "http", endpoint: `http://${address}/a.sh` } } }),
  ],
  ["duckdb", 3_600_000, "1h", () => ({ query: ENDLESS })],
  ["ducklake", 3_600_000, "1h", () => ({ catalog_name: "lake", catalog_connection: "lake.db", query: ENDLESS })],
])("fetching a script, or running SQL, in %s ends after %d ms and no sooner", async (kind, ms, said, fieldsOf) => {
  const { address } = await startTcp();
  const timers = watchTimers();
  const running = startTools().run(kind, fieldsOf(address) as any);
  await expect.poll(() => timers.pending(ms), { interval: 1, timeout: 20_000 }).toHaveLength(1);
  expect([timers.fire(15_001, ms - 1), timers.fire(ms)]).toEqual([0, 1]);
  expect((await running).error).toMatchObject({ kind: "timeout", message: expect.stringContaining(`within ${said}`) });
});

test("a NATS server has 10 seconds to greet", async () => {
  const { address, isRunning } = await startTcp();
  const timers = watchTimers();
  const credentials = { auth: credential("nats", { url: address }) };
  const running = startTools().run("nats", { operation: "publish", subject: "a" }, { credentials });
  await expect.poll(isRunning, { timeout: 20_000 }).toBe(true);
  expect(timers.fire(10_000)).toBe(1);
  expect((await running).error.code).toBe("CONN_TIMEOUT");
});

test("the time that an HTTP reply waits for room is no part of its `timeout`", async () => {
  await using api = await startHttp(() => "x".repeat(100_000));
  const { error, data } = await afterWaitingForRoom("http", { url: api.url });
  expect(error ?? data.data).toHaveLength(100_000);
});
