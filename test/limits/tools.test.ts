import { expect, test, vi } from "vitest";
import { decodeProgram } from "../../src/engine/tools/scripts/index.js";
import { parseServers } from "../../src/engine/tools/sockets.js";
import { poll } from "../../src/engine/tools/subscription/poll.js";
import { hurry } from "../support/deadlines.js";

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
