import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { connect } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { Outbox } from "../../src/api/server/outbox.js";
import { Reply } from "../../src/api/server/reply.js";
import type { Limits } from "../../src/api/settings.js";
import { startHttp } from "../support/http.js";

afterEach(() => vi.useRealTimers());

const KIB = 1_024;
/** More than the kernel holds for a client that does not read. */
const UNREAD = 16 * KIB * KIB;
const ofBytes = (bytes: number, character = "x") => character.repeat(bytes / Buffer.byteLength(character));

/** Sends the reply to a client that has not started to read. */
async function sendUnread(reply: Reply, limits: Partial<Limits>) {
  const outbox = new Outbox(() => ({ send: 30_000, ...limits }) as Limits);
  let arrive!: (response: ServerResponse) => void;
  const arrived = new Promise<ServerResponse>((resolve) => (arrive = resolve));
  const server = await startHttp((_, response) => arrive(response));
  onTestFinished(server.stop);
  const client = connect(server.port, "127.0.0.1").pause();
  onTestFinished(() => void client.destroy());
  client.write("GET / HTTP/1.1\r\nHost: k\r\n\r\n");
  const response = await arrived;
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  void outbox.send(response, reply);
  await nextTurn();
  return { outbox, client, response, socket: response.req.socket };
}

test.each(["x", "é"])("unread replies of %s may fill `limits.reply_bytes`, and 64 KiB always fit", async (letter) => {
  const limits = { reply_bytes: UNREAD };
  const { outbox } = await sendUnread(new Reply(ofBytes(UNREAD, letter)), limits);
  for (const [room, fits] of [
    [100 * KIB, 100 * KIB],
    [0, 64 * KIB],
  ]) {
    limits.reply_bytes = UNREAD + room;
    outbox.checkRoom(new Reply(ofBytes(fits, letter)));
    expect(() => outbox.checkRoom(new Reply(`${ofBytes(fits, letter)}x`))).toThrow("have not read yet");
  }
});

test("a client has `limits.send` to read a reply", async () => {
  const { socket } = await sendUnread(new Reply(ofBytes(UNREAD)), {});
  vi.advanceTimersByTime(29_999);
  expect(socket.destroyed).toBe(false);
  vi.advanceTimersByTime(1);
  expect(socket.destroyed).toBe(true);
});

test("a client has `limits.send` anew for each part of a stream", async () => {
  const parts = new Reply(async function* () {
    for (;;) yield ofBytes(UNREAD);
  });
  const { client, response, socket } = await sendUnread(parts, {});
  vi.advanceTimersByTime(29_999);
  client.resume();
  await once(response, "drain");
  client.pause();
  await nextTurn();
  vi.advanceTimersByTime(29_999);
  expect(socket.destroyed).toBe(false);
  vi.advanceTimersByTime(1);
  expect(socket.destroyed).toBe(true);
});
