import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { freePort } from "../../../scripts/free-port.mjs";
import { committedRecords } from "../../../src/engine/tools/subscription/kafka/records.js";
import { watchTimers } from "../../support/deadlines.js";
import { SUBSCRIPTION, startFakePubsub } from "../../support/fakes/google-data.js";
import { perform } from "../task/call/harness.js";
import { CANARY, afterWaitingForRoom, toolContract } from "./contract.js";
import { credential, startTools } from "./harness.js";

const holding = (token: string) => ({ auth: credential("bearer", { access_token: token }) });
const pulling = (endpoint: string) => ({ source: "pubsub", subscription: SUBSCRIPTION, endpoint });

describe("Pub/Sub", () => {
  toolContract({
    kind: "subscription",
    dials: true,
    works: async (secret) => ({
      fields: pulling((await startFakePubsub(CANARY, ['{"order": 1}'])).url),
      credentials: holding(secret),
      data: { source: "pubsub", count: 1, acked: true, messages: [{ id: "1", data: { order: 1 } }] },
    }),
    async hangs() {
      const pubsub = await startFakePubsub(CANARY);
      return { fields: pulling(pubsub.url), credentials: holding(CANARY), isRunning: pubsub.hang() };
    },
    async failures() {
      const { url } = await startFakePubsub(CANARY);
      const cases = [
        [{ subscription: "projects/shop/subscriptions/absent" }, "HTTP_404"],
        [{ subscription: `${SUBSCRIPTION}/../other` }, "CONFIG"],
        [{ endpoint: `http://127.0.0.1:${await freePort()}` }, "CONN_REFUSED"],
        [{ operation: "ack" }, "CONFIG"],
        [{ operation: "ack", ack_ids: Array<string>(1001).fill("id") }, "CONFIG"],
        [{ ack: "always" }, "CONFIG"],
      ] satisfies [object, string][];
      return cases.map(([fields, code]) => ({
        fields: { ...pulling(url), ...fields },
        credentials: holding(CANARY),
        hard: true,
        error: { code },
      }));
    },
  });

  async function start(texts: (string | Buffer)[]) {
    const pubsub = await startFakePubsub(undefined, texts);
    const tools = startTools();
    const credentials = { auth: credential("pubsub", { endpoint: `127.0.0.1:${pubsub.port}` }) };
    const run = (fields = {}) =>
      tools.run("subscription", { source: "pubsub", subscription: SUBSCRIPTION, ...fields }, { credentials });
    return { pubsub, run };
  }

  test("a poll acknowledges its batch only after the journal", async () => {
    const { pubsub, run } = await start(["a", "b", "c"]);
    const { data, afterJournal } = await run({ batch: "2" });
    expect(data.messages[0]).toMatchObject({ headers: { origin: "web" }, attributes: { Origin: "web" }, ack_id: null });
    expect(pubsub.states()).toEqual(["leased", "leased", "ready"]);
    await afterJournal[0]();
    expect(pubsub.states()).toEqual(["done", "done", "ready"]);
  });

  test("a playbook can settle each message itself", async () => {
    const { pubsub, run } = await start(["a", "b", "c", "d"]);
    const { data, afterJournal } = await run({ ack: "defer" });
    expect([data.acked, afterJournal]).toEqual([false, []]);
    const verdicts = [{ operation: "ack" }, { operation: "term" }, { operation: "nack" }];
    for (const [index, verdict] of [...verdicts, { operation: "nack", nack_delay_ms: 300 }].entries()) {
      const settled = await run({ ...verdict, ack_ids: data.ack_ids[index] });
      expect(settled.data).toMatchObject({ status: "success", requested: 1, disposed: 1, errors: [] });
    }
    expect(pubsub.states()).toEqual(["done", "done", "ready", "leased"]);
    expect(await run({ ack: "none" })).toMatchObject({ data: { count: 1, ack_ids: [] }, afterJournal: [] });
  });

  test("an empty subscription is an empty batch, and a silent service is a time-out", async () => {
    const { pubsub, run } = await start([]);
    const timers = watchTimers();
    const polling = run({ timeout_ms: 50 });
    await expect.poll(() => pubsub.requests).toHaveLength(1);
    expect(timers.fire(4_050)).toBe(1);
    expect((await polling).data).toMatchObject({ count: 0, acked: false });
    pubsub.hang();
    expect((await run({ timeout_ms: 20, timeout: "200ms" })).error.kind).toBe("timeout");
  });

  test("a batch that waits for room is pulled once, and the wait is no part of its `timeout`", async () => {
    const pubsub = await startFakePubsub(CANARY, ["x".repeat(100_000)]);
    const { error, data } = await afterWaitingForRoom(
      "subscription",
      pulling(pubsub.url),
      { credentials: holding(CANARY) },
      [5_000],
    );
    expect([error, data?.count, pubsub.requests.length]).toEqual([undefined, 1, 1]);
  });

  test("a `timeout` of over a minute holds", async () => {
    const { pubsub, run } = await start([]);
    const [isRunning, timers] = [pubsub.hang(), watchTimers()];
    const running = run({ operation: "ack", ack_ids: "a", timeout: "2m" });
    await expect.poll(isRunning).toBe(true);
    expect([timers.fire(15_001, 119_999), timers.fire(120_000)]).toEqual([0, 1]);
    expect((await running).error.message).toContain("within 2m");
  });

  test("a pull that is answered after `timeout_ms` gives its messages", async () => {
    const { pubsub, run } = await start([]);
    const receivedMessages = [{ ackId: "a", message: { messageId: "1", data: btoa("late") } }];
    pubsub.intercept(() => sleep(150, { receivedMessages }), 1);
    expect((await run({ timeout_ms: 20 })).data.messages).toMatchObject([{ data: "late" }]);
  });

  test("a batch is capped, and no payload can make it unreadable", async () => {
    const deep = "[".repeat(199) + "]".repeat(199);
    const { pubsub, run } = await start(["9007199254740993", "{oops", Buffer.from([255]), deep, ""]);
    const { messages } = (await run({ batch: 5000 })).data;
    const expected = [9007199254740993n, "{oops", { base64: "/w==", size: 1 }, deep, ""];
    expect(messages.map(({ data }: any) => data)).toEqual(expected);
    expect(JSON.parse(pubsub.requests[0]!.body).maxMessages).toBe(1000);
  });
});

test("of Kafka's batches, aborted transactions and markers give no record", () => {
  const [PLAIN, TRANSACTIONAL, MARKER] = [0, 0x10, 0x30];
  const log = [
    [1n, TRANSACTIONAL],
    [2n, TRANSACTIONAL],
    [-1n, PLAIN],
    [1n, MARKER],
    [1n, TRANSACTIONAL],
    [2n, MARKER],
  ];
  const batches: any = log.map(([producerId, attributes], offset) => ({
    ...{ magic: 2, producerId, attributes, firstOffset: BigInt(offset), lastOffsetDelta: 0, firstTimestamp: 0n },
    records: [{ offsetDelta: 0, timestampDelta: 0n }],
  }));
  const { records, next } = committedRecords(
    { partition: 0, aborted: [{ producerId: 1n, firstOffset: 0n }], batches },
    0n,
  );
  expect([records.map(({ offset }) => offset), next]).toEqual([[1n, 2n, 4n], 6n]);
});

test("a batch in the Java producer's snappy framing is read", async () => {
  const { Reader, compressionsAlgorithms, createRecordsBatch, readRecordsBatches } =
    await import("@platformatic/kafka");
  await import("../../../src/engine/tools/subscription/kafka/requests.js");
  const plain = createRecordsBatch([{ topic: "t", value: Buffer.from("from Java") }]).buffer;
  const blocks = [plain.subarray(61, 66), plain.subarray(66)].flatMap((part) => {
    const block = compressionsAlgorithms.snappy.compressSync(part);
    return [Buffer.of(0, 0, 0, block.length), block];
  });
  const batch = Buffer.concat([
    plain.subarray(0, 61),
    Buffer.from("82534e41505059000000000100000001", "hex"),
    ...blocks,
  ]);
  batch.writeInt32BE(batch.length - 12, 8);
  batch.writeInt16BE(compressionsAlgorithms.snappy.bitmask, 21);
  expect(String(readRecordsBatches(Reader.from(batch))[0]!.records[0]!.value)).toBe("from Java");
});

test("nothing is acknowledged when the result may not be stored", async () => {
  async function followUps(result: string) {
    const actions: unknown[] = [];
    await perform(
      { auth: "eu" },
      { eu: { value: CANARY, confinedTo: ["eu-west-1"] } },
      {
        afterJournal: (action) => actions.push(action),
        run: (call) => (call.afterJournal(async () => undefined), result),
      },
    );
    return actions.length;
  }
  expect([await followUps("harmless"), await followUps(CANARY)]).toEqual([1, 0]);
});

test.each([
  ["subscription", {}, ["This tool has no `source`."]],
  ["subscription", { source: "kafka", topic: "t" }, ["This tool has no `group`."]],
  ["subscription", { source: "kafak" }, [expect.stringContaining("`source` is not known.")]],
  ["subscription", { source: "{{ source }}", operation: "nack" }, ["This tool has no `ack_ids`."]],
  ["nats", { operation: "kv_put", bucket: "b", key: "k" }, ["This tool has no `value`."]],
  ["nats", { operation: "{{ operation }}", ttl: 60 }, [expect.stringContaining("`ttl` has no effect")]],
  ["gcs", { source: "a" }, ["This tool has no `destination`."]],
])("%s %j is found wanting before a run", (kind, fields, messages) => {
  const findings = startTools().toolbox.kinds.get(kind)!.check!(fields);
  expect(findings.map(({ message }) => message)).toEqual(messages);
});
