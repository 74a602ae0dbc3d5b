import type { Socket } from "node:net";
import { Readable } from "node:stream";
import { compressionsAlgorithms } from "@platformatic/kafka";
import fc from "fast-check";
import { expect, test } from "vitest";
import { RelayError } from "../../src/egress/placeholders.js";
import { message, readMessage } from "../../src/egress/relay/postgres-messages.js";
import { ConnectionEnded } from "../../src/egress/relay/sockets.js";
import { readJavaSnappy } from "../../src/engine/tools/subscription/kafka/snappy.js";
import { cases } from "./support.js";

const bytes = fc.uint8Array({ maxLength: 40 }).map((array) => Buffer.from(array));

function arriving(whole: Buffer, size: number) {
  const count = Math.ceil(whole.length / size);
  const chunks = Array.from({ length: count }, (_, index) => whole.subarray(index * size, (index + 1) * size));
  return Readable.from(chunks, { objectMode: false, highWaterMark: 1 }) as Socket;
}

test("PostgreSQL's login messages are read as they were sent, however they are cut into packets", async () => {
  const sent = fc.array(fc.record({ type: fc.constantFrom(..."pRE"), body: bytes }), { maxLength: 4 });
  const holds = async (messages: { type: string; body: Buffer }[], size: number) => {
    const socket = arriving(Buffer.concat(messages.map(({ type, body }) => message(type, body))), size);
    for (const each of messages) expect(await readMessage(socket)).toEqual({ ...each });
    await expect(readMessage(socket)).rejects.toBeInstanceOf(ConnectionEnded);
  };
  await fc.assert(fc.asyncProperty(sent, fc.integer({ min: 1, max: 60 }), holds), cases(200));
});

test("a login message with a wrong length is refused, or is read to that length", async () => {
  const length = fc.oneof(fc.nat(50), fc.nat(2 ** 32 - 1));
  const holds = async (claimed: number, body: Buffer) => {
    const whole = message("p", body);
    whole.writeUInt32BE(claimed, 1);
    const read = await readMessage(arriving(whole, 7)).catch((error: unknown) => error);
    if (claimed < 4 || claimed > 65_536) expect(read).toBeInstanceOf(RelayError);
    else if (claimed - 4 > body.length) expect(read).toBeInstanceOf(ConnectionEnded);
    else expect(read).toEqual({ type: "p", body: body.subarray(0, claimed - 4) });
  };
  await fc.assert(fc.asyncProperty(length, bytes, holds), cases(200));
});

test("a Java producer's snappy blocks are joined, and a cut inside one is an error", () => {
  readJavaSnappy();
  const { snappy } = compressionsAlgorithms;
  const header = Buffer.from("\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", "latin1");
  const framed = (part: Buffer) => {
    const block = snappy.compressSync(part);
    const length = Buffer.alloc(4);
    length.writeUInt32BE(block.length);
    return Buffer.concat([length, block]);
  };
  const holds = (parts: Buffer[], cut: number) => {
    const blocks = parts.map(framed);
    const whole = Buffer.concat([header, ...blocks]);
    expect(snappy.decompressSync(whole)).toEqual(Buffer.concat(parts));
    const missing = 1 + (cut % (blocks.at(-1)!.length - 1));
    expect(() => snappy.decompressSync(whole.subarray(0, -missing))).toThrow();
  };
  fc.assert(fc.property(fc.array(bytes, { minLength: 1, maxLength: 4 }), fc.nat(), holds), cases(300));
});
