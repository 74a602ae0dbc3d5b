import { randomUUID } from "node:crypto";
import { beforeAll, expect, test } from "vitest";
import { freePort } from "../../../scripts/free-port.mjs";
import { KeywardError } from "../../../src/core/errors.js";
import type { JsonObject } from "../../../src/core/json.js";
import { startCompactingProxy, startKafka, startKafkaGate } from "../../support/kafka.js";
import { startTcp } from "../../support/tcp.js";
import { testCertificate } from "../../support/tls.js";
import { CANARY, afterWaitingForRoom, toolContract } from "./contract.js";
import { type Extras, credential, startTools } from "./harness.js";

let kafka: Awaited<ReturnType<typeof startKafka>>;

beforeAll(async () => {
  kafka = await startKafka();
  kafka.produce("orders", ['7:{"order": 1}'], "-K:", "-H", "Trace=abc", "-p", "0");
  return kafka.stop;
});

const reading = (topic: string) => ({ source: "kafka", topic, group: randomUUID(), timeout_ms: 5000 });
const holding = (keys: JsonObject) => ({ auth: credential("kafka", keys) });
const dataOf = ({ data }: any) => data.messages.map((message: any) => message.data);

function start(topic: string) {
  const [tools, common] = [startTools(), reading(topic)];
  return (fields: JsonObject = {}, extras: Extras = {}) =>
    tools.run(
      "subscription",
      { ...common, ...fields },
      { credentials: holding({ brokers: kafka.brokers }), ...extras },
    );
}

toolContract({
  kind: "subscription",
  dials: true,
  // The mock takes no login, so one is tested below, through a gate.
  authenticates: false,
  works: () => ({
    fields: { ...reading("orders"), batch: 1 },
    credentials: holding({ brokers: kafka.brokers }),
    data: { messages: [{ id: "orders:0:0", data: { order: 1 }, headers: { trace: "abc" }, metadata: { key: "7" } }] },
  }),
  async hangs() {
    const { address, isRunning } = await startTcp();
    return {
      fields: reading("orders"),
      credentials: holding({ brokers: address, user: "app", password: CANARY }),
      isRunning,
    };
  },
  async failures() {
    const failing = (fields: JsonObject, keys: JsonObject, code: string) => ({
      fields: { ...reading("orders"), ...fields },
      credentials: holding({ brokers: kafka.brokers, ...keys }),
      hard: true,
      error: { code },
    });
    return [
      failing({ topic: "a b" }, {}, "CONFIG"),
      failing({}, { security_protocol: "SASL_SSL" }, "CONFIG"),
      failing({}, { "sasl.jaas.config": CANARY }, "CONFIG"),
      failing({}, { ssl_cafile: "ca.pem" }, "CONFIG"),
      failing({}, { brokers: `kafka://app:${CANARY}@127.0.0.1:1` }, "CONFIG"),
      failing({ brokers: ["127.0.0.1:1"] }, {}, "destination_forbidden"),
      failing({}, { password: CANARY, sasl_mechanism: "gssapi" }, "CONFIG"),
      failing({}, { brokers: `127.0.0.1:${await freePort()}` }, "CONN_REFUSED"),
    ];
  },
});

test("offsets move only after the journal, and partitions take turns", async () => {
  kafka.produce("turns", ["a1", "a2", "a3"], "-p", "0");
  kafka.produce("turns", Array<string>(2).fill("b".repeat(200)), "-p", "1", "-z", "gzip");
  const run = start("turns");
  const lost = await run({ batch: 2 });
  const kept = await run({ batch: 2 });
  expect(dataOf(lost).sort()).toEqual(["a1", "b".repeat(200)]);
  expect(dataOf(kept).sort()).toEqual(dataOf(lost).sort());
  await kept.afterJournal[0]();
  const rest = await run();
  expect(dataOf(rest).sort()).toEqual(["a2", "a3", "b".repeat(200)]);
  await rest.afterJournal[0]();
  expect((await run({ timeout_ms: 50 })).data.count).toBe(0);
});

test("a playbook can commit an offset, and never moves one back", async () => {
  kafka.produce("manual", ["a", "b", "c"], "-p", "2");
  const run = start("manual");
  const [a, b, c] = (await run({ ack: "manual", batch: 3 })).data.ack_ids;
  await run({ operation: "nack", ack_ids: [c] });
  await run({ operation: "ack", ack_ids: [b] });
  const late = await run({ operation: "ack", ack_ids: [a, "orders:0:0", "manual:9:0"] });
  expect(late.data).toMatchObject({ status: "partial", disposed: 1 });
  expect(dataOf(await run({ batch: 1 }))).toEqual(["c"]);
});

test("a broker that the cluster advertises must be admitted too", async () => {
  const [first] = kafka.brokers.split(",");
  async function admit(url: URL) {
    if (url.href === "kafka://seed.invalid:9092") return new URL(`kafka://${first}`);
    throw new KeywardError("destination_forbidden", `Not ${url.host}.`);
  }
  const { error } = await start("orders")({ brokers: "seed.invalid" }, { credentials: {}, admit });
  expect(error).toMatchObject({ code: "destination_forbidden", message: expect.stringContaining("127.0.0.1") });
});

test("a plain password leaves the machine without TLS only if the credential says so", async () => {
  const gates = new Map<string, string>();
  for (const broker of kafka.brokers.split(",")) gates.set(broker, (await startKafkaGate(broker, CANARY)).address);
  // This spelling of our own server's address stands for another machine.
  const admit = async (url: URL) => new URL(`kafka://${gates.get(url.host)?.replace("127.0.0.1", "127.1")}`);
  const login = (keys: JsonObject) =>
    start("orders")(
      { batch: 1 },
      { admit, credentials: holding({ brokers: kafka.brokers, username: "app", password: CANARY, ...keys }) },
    );
  expect((await login({})).error.code).toMatch(/^CONN_/);
  expect(dataOf(await login({ security_protocol: "SASL_PLAINTEXT" }))).toEqual([{ order: 1 }]);
});

test("a login is made with SASL, over TLS that is checked", async () => {
  const gates = new Map<string, string>();
  for (const broker of kafka.brokers.split(","))
    gates.set(broker, (await startKafkaGate(broker, CANARY, testCertificate())).address);
  const admit = async (url: URL) => new URL(`kafka://${gates.get(url.host)}`);
  const run = start("orders");
  const login = (keys: JsonObject) =>
    run({ batch: 1 }, { admit, credentials: holding({ brokers: kafka.brokers, username: "app", ...keys }) });
  const ssl_ca = testCertificate().cert;
  expect(dataOf(await login({ ssl_ca, password: CANARY }))).toEqual([{ order: 1 }]);
  expect((await login({ ssl_ca, password: "wrong" })).error).toMatchObject({ kind: "auth", retryable: false });
  for (const sasl_mechanism of ["scram-sha-256", "SCRAM-SHA-512"]) {
    expect(dataOf(await login({ ssl_ca, sasl_mechanism, password: CANARY }))).toEqual([{ order: 1 }]);
    expect((await login({ ssl_ca, sasl_mechanism, password: "wrong" })).error.code).toBe("KAFKA_AUTH");
  }
  for (const demand of [{ tls: true }, { "security.protocol": "SASL_SSL" }] as JsonObject[]) {
    expect((await login({ ...demand, password: CANARY })).error.hint).toContain("certificate");
  }
});

test("a poll goes on after a compacted batch whose last records are gone", async () => {
  for (const lines of [["kept"], ["gone", "gone"], ["next"]]) kafka.produce("compacted", lines, "-p", "0");
  const proxies = new Map<string, string>();
  for (const broker of kafka.brokers.split(",")) proxies.set(broker, (await startCompactingProxy(broker)).address);
  const admit = async (url: URL) => new URL(`kafka://${proxies.get(url.host)}`);
  const run = start("compacted");
  const first = await run({ batch: 1 }, { admit });
  await first.afterJournal[0]();
  expect([dataOf(first), dataOf(await run({ batch: 1, timeout_ms: 1 }, { admit }))]).toEqual([["kept"], ["next"]]);
});

test.each(["snappy", "lz4"])("reads a batch that is compressed with %s", async (codec) => {
  const lines = Array<string>(50).fill("the same line again");
  kafka.produce(codec, lines, "-z", codec, "-p", "0");
  expect(dataOf(await start(codec)({ batch: 50 }))).toEqual(lines);
});

test("a batch that waits for room arrives whole, and the wait is no part of its `timeout`", async () => {
  const messages = ["a", "b", "c"].map((letter) => letter.repeat(30_000));
  kafka.produce("large", messages, "-p", "0");
  const credentials = holding({ brokers: kafka.brokers });
  expect(dataOf(await afterWaitingForRoom("subscription", { ...reading("large"), batch: 3 }, { credentials }))).toEqual(
    messages,
  );
});
