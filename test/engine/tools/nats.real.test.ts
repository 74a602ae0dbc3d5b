import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Kvm } from "@nats-io/kv";
import { Objm } from "@nats-io/obj";
import { nanos } from "@nats-io/transport-node";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { freePort } from "../../../scripts/free-port.mjs";
import type { JsonObject } from "../../../src/core/json.js";
import { keywardJson, spawnKeyward } from "../../support/command.js";
import { startNats } from "../../support/nats.js";
import { scratch } from "../../support/scratch.js";
import { startTcp } from "../../support/tcp.js";
import { makeCertificate } from "../../support/tls.js";
import { CANARY, afterWaitingForRoom, toolContract } from "./contract.js";
import { type Bench, type Extras, credential, startTools } from "./harness.js";

const WAIT = { timeout: 30_000, interval: 20 };
let nats: Awaited<ReturnType<typeof startNats>>;

beforeAll(async () => {
  nats = await startNats(CANARY);
  await new Kvm(nats.connection).create("sessions");
  await new Objm(nats.connection).create("files");
  return nats.stop;
});

const holding = (password = CANARY, keys: JsonObject = {}) => ({
  auth: credential("nats", { nats_url: nats.url, nats_user: "app", nats_password: password, ...keys }),
});
const put = { operation: "kv_put", bucket: "sessions", key: "k", value: 1 };

function start(kind: string, common: JsonObject = {}, bench: Bench = {}) {
  const tools = startTools(bench);
  return (fields: JsonObject = {}, extras: Extras = {}) =>
    tools.run(kind, { ...common, ...fields }, { credentials: holding(), ...extras });
}

async function silent(fields: JsonObject) {
  const { address, isRunning } = await startTcp();
  return { fields, credentials: holding(CANARY, { nats_url: address }), isRunning };
}

const failing = (fields: JsonObject, code: string, credentials = holding()) => ({
  fields,
  credentials,
  hard: true,
  error: { code },
});

toolContract({
  kind: "nats",
  dials: true,
  works: (secret) => ({
    fields: put,
    credentials: holding(secret),
    data: { status: "success", bucket: "sessions", key: "k" },
  }),
  hangs: () => silent(put),
  failures: async () => [
    failing({ ...put, operation: "kv_set" }, "CONFIG"),
    failing({ ...put, key: `a ${CANARY}` }, "CONFIG"),
    failing({ ...put, value: "x".repeat(2 ** 20 + 1) }, "CONFIG"),
    failing({ ...put, bucket: "absent" }, "NATS_10059"),
    failing({ ...put, url: "nats://127.0.0.1:1" }, "destination_forbidden"),
    failing(put, "NATS_AUTH", holding(`${CANARY}-wrong`)),
    failing(put, "CONN_REFUSED", holding(CANARY, { nats_url: `nats://app:${CANARY}@127.0.0.1:${await freePort()}` })),
    failing(put, "CONFIG", holding(CANARY, { nats_url: `http://${CANARY}` })),
    failing(put, "CONFIG", holding(CANARY, { tls: true })),
    failing(put, "CONFIG", holding(CANARY, { creds: CANARY })),
    failing({ operation: "object_list", bucket: "absent" }, "NATS_10059"),
    failing({ operation: "object_get", bucket: "files", name: "absent" }, "NOT_FOUND"),
    failing({ operation: "publish", subject: "a 0\r\nPUB b" }, "CONFIG"),
    failing({ operation: "publish", subject: "a", headers: { x: "1\r\ny: 2" } }, "CONFIG"),
    failing(
      { operation: "publish", subject: "private.a" },
      "NATS_PERMISSION",
      holding(CANARY, { nats_user: "reader" }),
    ),
    failing(
      { operation: "js_publish", subject: "private.a" },
      "NATS_PERMISSION",
      holding(CANARY, { nats_user: "reader" }),
    ),
    failing({ operation: "js_publish", subject: "nowhere" }, "NATS_NO_RESPONDERS"),
  ],
});

test("keys are put, listed, read and removed", async () => {
  const run = start("nats", { bucket: "sessions" });
  const value = { id: 9007199254740993n, tags: ["ü"] };
  for (const key of ["user/1/a", "user/2", "other"]) await run({ operation: "kv_put", key, value });
  expect((await run({ operation: "kv_get", key: "user/2" })).data).toMatchObject({ status: "success", value });
  expect((await run({ operation: "kv_keys", pattern: "user*" })).data).toMatchObject({
    keys: ["user/1/a", "user/2"],
    count: 2,
  });
  for (const [operation, key] of [
    ["kv_delete", "user/2"],
    ["kv_purge", "other"],
  ] as const) {
    expect((await run({ operation, key })).status).toBe("success");
    expect((await run({ operation: "kv_get", key })).data).toMatchObject({ status: "not_found", value: null });
  }
});

test("objects keep their bytes, within the size limit", async () => {
  const named = { bucket: "files", name: "a b/ü.bin" };
  const run = start("nats", named);
  expect((await run({ operation: "object_list" })).data.objects).toEqual([]);
  const data = Buffer.alloc(300_000, 255).toString("base64");
  await run({ operation: "object_put", data, encoding: "base64", description: "Noise" });
  expect((await run({ operation: "object_get", encoding: "base64" })).data).toMatchObject({ data, size: 300_000 });
  expect((await run({ operation: "object_get" })).error.code).toBe("BAD_ENCODING");
  const info = { name: named.name, size: 300_000, description: "Noise", chunks: 3 };
  expect((await run({ operation: "object_info" })).data).toMatchObject(info);
  expect((await run({ operation: "object_list" })).data).toMatchObject({ objects: [info], count: 1 });
  const limited = start("nats", named, { settings: { tool_limits: { response_bytes: 1000 } } });
  expect((await limited({ operation: "object_get" })).error.code).toBe("too_large");
  await run({ operation: "object_delete" });
  expect((await run({ operation: "object_info" })).error.code).toBe("NOT_FOUND");
  await run({ operation: "object_put", data: "" });
  expect((await run({ operation: "object_get" })).data).toMatchObject({ data: "", size: 0 });
});

test("a stream stores a repeated attempt once, and gives its messages back", async () => {
  const { names, subject, state } = await nats.queue(["first"]);
  const run = start("nats", names);
  const publish = () =>
    run({ operation: "js_publish", subject, data: { n: 2 }, headers: { Trace: 7 } }, { idempotencyKey: "7.1" });
  expect([(await publish()).data, (await publish()).data]).toMatchObject([
    { seq: 2, duplicate: false },
    { seq: 2, duplicate: true },
  ]);
  expect((await run({ operation: "js_get_msg", seq: 1 })).data).toMatchObject({ subject, data: "first" });
  expect((await run({ operation: "js_get_msg", last: true })).data).toMatchObject({
    data: { n: 2 },
    headers: { Trace: "7" },
  });
  expect((await run({ operation: "js_get_msg", seq: 9 })).error.kind).toBe("not_found");
  expect((await run({ operation: "js_stream_info" })).data).toMatchObject({
    config: { subjects: [subject] },
    state: { messages: 2 },
  });

  const { data, afterJournal } = await run({ operation: "js_consume", batch: 2 });
  expect(data).toMatchObject({
    acked: true,
    messages: [{ stream_seq: 1, data: "first" }, { headers: { trace: "7" } }],
  });
  expect((await state()).num_ack_pending).toBe(2);
  await afterJournal[0]();
  expect((await state()).num_ack_pending).toBe(0);
});

test.each([
  ["nats", { operation: "js_consume" }],
  ["subscription", { source: "nats" }],
])(
  "a batch of %s that waits for room arrives whole, and the wait is no part of its `timeout`",
  async (kind, fields) => {
    const messages = ["a", "b", "c"].map((letter) => letter.repeat(100_000));
    const { names } = await nats.queue(messages);
    const { error, data } = await afterWaitingForRoom(
      kind,
      { ...fields, ...names, batch: 3 },
      { credentials: holding() },
    );
    expect(error ?? data.messages.map((message: any) => message.data)).toEqual(messages);
  },
);

test("an object waits for room past its `timeout`, and its name may have 1,000 characters, as a key may", async () => {
  await new Objm(nats.connection).create("large");
  const [name, data] = ["n".repeat(1_000), "x".repeat(100_000)];
  const run = start("nats");
  const codes = async (text: string) => [
    (await run({ operation: "object_put", bucket: "large", name: text, data })).error?.code,
    (await run({ ...put, key: text })).error?.code,
    (await run({ ...put, operation: "kv_delete", key: text })).error?.code,
  ];
  expect([await codes(name), await codes(`${name}n`)]).toEqual([Array(3).fill(undefined), Array(3).fill("CONFIG")]);
  const got = await afterWaitingForRoom(
    "nats",
    { operation: "object_get", bucket: "large", name },
    { credentials: holding() },
  );
  expect(got.error ?? got.data.data).toBe(data);
});

test("a plain publish reaches a subscriber, by the first server that is up", async () => {
  const heard = nats.connection.subscribe("news", { max: 1 });
  await nats.connection.flush();
  const url = `nats://app:${CANARY}@127.0.0.1:${await freePort()}, ${nats.url}`;
  const { admitted, concealed } = await start("nats")(
    { operation: "publish", subject: "news", data: "hi", url },
    { credentials: {} },
  );
  expect([admitted.length, admitted[1], concealed]).toEqual([2, nats.url, [CANARY]]);
  expect((await heard[Symbol.asyncIterator]().next()).value.string()).toBe("hi");
});

test("a login can be a signature by an NKey", async () => {
  const credentials = { auth: credential("nats", { url: nats.url, nkey_seed: `${nats.seed}\n` }) };
  expect((await start("nats")(put, { credentials })).status).toBe("success");
});

test("the address that is admitted is the one dialled", async () => {
  const extras = {
    credentials: holding(CANARY, { nats_url: "nats://nats.invalid" }),
    admit: async () => new URL(nats.url),
  };
  expect((await start("nats")(put, extras)).status).toBe("success");
});

test("a credential with destinations leaves the machine in the clear only if it says so", async () => {
  // This spelling of our own server's address stands for another machine.
  const url = nats.url.replace("127.0.0.1", "127.1");
  const send = async (keys: JsonObject, to = url) => {
    const auth = { ...credential("nats", { user: "app", password: CANARY, ...keys }), destinations: [[to]] };
    return (await start("nats")({ operation: "publish", subject: "a", url: to }, { credentials: { auth } })).error
      ?.message;
  };
  expect(await send({})).toContain("does not offer TLS");
  expect([await send({ tls: false }), await send({ url }), await send({}, nats.url)]).toEqual(Array(3).fill(undefined));
});

test("TLS is checked against the authority and the name", async () => {
  const certificate = makeCertificate("localhost", "DNS:localhost");
  const secure = await startNats(CANARY, certificate);
  onTestFinished(secure.stop);
  const run = start("nats", { operation: "publish", subject: "a" });
  const codeOf = async (keys: JsonObject) => (await run({}, { credentials: holding(CANARY, keys) })).error?.code;
  const byName = secure.url.replace("127.0.0.1", "localhost");
  expect(await codeOf({ nats_url: byName, ssl_ca: certificate.cert })).toBeUndefined();
  expect(await codeOf({ nats_url: byName })).toBe("CONN_ERROR");
  expect(await codeOf({ nats_url: secure.url, ssl_ca: certificate.cert })).toBe("CONN_ERROR");
});

describe("as a subscription", () => {
  toolContract({
    kind: "subscription",
    dials: true,
    works: async (secret) => ({
      fields: { source: "nats", batch: 1, ...(await nats.queue(['{"order": 1}'])).names },
      credentials: holding(secret),
      data: { count: 1, messages: [{ id: "1", data: { order: 1 }, metadata: { delivered: 1 } }] },
    }),
    hangs: () => silent({ source: "nats", stream: "S", consumer: "c" }),
    failures: async () => [
      failing({ source: "nats", stream: "a.b", consumer: "c" }, "CONFIG"),
      failing({ source: "nats", ...(await nats.queue([])).names, consumer: "absent" }, "NATS_10014"),
    ],
  });

  test("a playbook can settle each message itself, and can publish nothing else that way", async () => {
    const { names, state } = await nats.queue(["a", "b", "c", "d"]);
    const run = start("subscription", { source: "nats", ...names });
    const [a, b, c, d] = (await run({ batch: 4, ack: "manual" })).data.ack_ids;
    const foreign = [`$JS.API.STREAM.DELETE.${names.stream}`, "$JS.ACK.other.worker.1.1.1.1.0"];
    expect((await run({ operation: "ack", ack_ids: [a, ...foreign] })).data).toMatchObject({
      status: "partial",
      requested: 3,
      disposed: 1,
    });
    await run({ operation: "term", ack_ids: [b] });
    await run({ operation: "nack", ack_ids: [c], nack_delay_ms: 50_000 });
    await run({ operation: "nack", ack_ids: [d] });
    expect((await state()).num_ack_pending).toBe(2);
    expect((await run({ timeout_ms: 10 })).data.messages).toMatchObject([{ data: "d", metadata: { delivered: 2 } }]);
  });

  test("a message that is delivered again while the batch fills is in it once", async () => {
    const { names, state } = await nats.queue(["a"], 50);
    const { data } = await start("subscription", { source: "nats", ...names })({ batch: 2, timeout_ms: 5000 });
    expect([data.count, (await state()).delivered.consumer_seq]).toEqual([1, 2]);
  });

  test("a batch over the size limit fails, and is not acknowledged", async () => {
    const { names } = await nats.queue(["123456", "123456"]);
    const run = start(
      "subscription",
      { source: "nats", ...names },
      { settings: { tool_limits: { response_bytes: 10 } } },
    );
    expect(await run()).toMatchObject({ error: { code: "too_large" }, afterJournal: [] });
  });
});

describe("a whole run", () => {
  /** It waits at `end` until the file `go` exists. */
  function project(names: object, engine: object = {}) {
    const login = { url: nats.url, user: "app", password: CANARY };
    const drain = { kind: "subscription", source: "nats", ...names, ...login, batch: 3, timeout_ms: 5000 };
    const workflow = [
      { step: "start", tool: drain, next: { arcs: [{ step: "end" }] } },
      { step: "end", tool: { kind: "shell", command: "until [ -e go ]; do sleep 0.05; done" } },
    ];
    const cwd = scratch({
      "keyward.yaml": JSON.stringify({ engine: { sandbox: "off", ...engine } }),
      "drain.yaml": JSON.stringify({
        apiVersion: "noetl.io/v2",
        kind: "Playbook",
        metadata: { name: "drain" },
        workflow,
      }),
    });
    return { cwd };
  }

  test("loses nothing when killed before the commit, and repeats nothing when killed after it", async () => {
    const { names, subject, state } = await nats.queue(["a", "b"]);
    const options = project(names);
    async function killWhen(args: string[], reached: () => Promise<boolean>) {
      const { child, ended } = spawnKeyward(args, options);
      await expect.poll(reached, WAIT).toBe(true);
      child.kill("SIGKILL");
      await ended;
    }

    // The poll has received two messages, and waits for a third.
    await killWhen(["run", "drain.yaml"], async () => (await state()).num_ack_pending === 2);
    expect((await state()).ack_floor.stream_seq).toBe(0);
    await nats.manager.consumers.update(names.stream, names.consumer, { ack_wait: nanos(1_000) });
    await nats.manager.jetstream().publish(subject, "c");
    await killWhen(["resume"], async () => (await state()).ack_floor.stream_seq === 3);

    const { delivered } = await state();
    writeFileSync(join(options.cwd, "go"), "");
    const { json } = await keywardJson(["resume"], options);
    const [result] = [json].flat();
    expect(result.status).toBe("COMPLETED");
    expect(result.steps.start.data.messages.map(({ data }: any) => data).sort()).toEqual(["a", "b", "c"]);
    expect((await state()).delivered.consumer_seq).toBe(delivered.consumer_seq);
  });

  test("acknowledges nothing when the store refuses the result", async () => {
    const { names, state } = await nats.queue(Array<string>(3).fill("x".repeat(5_000)));
    const { json } = await keywardJson(["run", "drain.yaml"], project(names, { max_result_bytes: 10_000 }));
    expect([json.error.code, (await state()).num_ack_pending]).toEqual(["too_large", 3]);
  });
});

test("a consumer's `max_batch` and `max_expires` are kept to, and the batch still fills", async () => {
  const { names } = await nats.queue(Array.from({ length: 25 }, (_, n) => `${n}`));
  const limits = { durable_name: "narrow", ack_policy: "explicit", max_batch: 10, max_expires: nanos(2_000) } as const;
  await nats.manager.consumers.add(names.stream, limits);
  const { data } = await start("subscription")({
    source: "nats",
    ...names,
    consumer: "narrow",
    batch: 23,
    timeout_ms: 5_000,
  });
  expect(data.messages.map((message: any) => message.data)).toEqual(Array.from({ length: 23 }, (_, n) => n));
});

test("bytes are stored as bytes, and a login that cannot be applied whole is refused", async () => {
  const run = start("nats", { bucket: "sessions", key: "bytes" });
  const value = { base64: "AP8=", size: 2 };
  await run({ operation: "kv_put", value });
  expect([...(await (await new Kvm(nats.connection).open("sessions")).get("bytes"))!.value]).toEqual([0, 255]);
  for (const keys of [
    { token: "also" },
    { jwt: "x" },
    { nats_url: `${nats.url}?tls=true` },
    { tls: { ca: "x" } },
  ] as JsonObject[]) {
    const outcome = await run({ operation: "kv_get" }, { credentials: holding(CANARY, keys) });
    expect(outcome).toMatchObject({ error: { code: "CONFIG" }, admitted: [] });
  }
});
