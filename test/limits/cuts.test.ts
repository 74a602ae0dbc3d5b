import { randomBytes } from "node:crypto";
import { totalmem } from "node:os";
import { expect, test, vi } from "vitest";
import { parseConfig } from "../../src/config/index.js";
import { Masker } from "../../src/core/mask/masker.js";
import { Secret } from "../../src/core/secret.js";
import { StoreCodec } from "../../src/engine/drivers/temporal/codec.js";
import { codeLimits } from "../../src/engine/sandbox/limits.js";
import { abridged } from "../../src/engine/task/evaluator.js";
import { ValueCaches } from "../../src/engine/task/value-caches.js";
import { knownBinaryCells, rememberBinaryCells } from "../../src/engine/tools/sql/binary-cells.js";
import { testEngine } from "../engine/support.js";
import { testStore } from "../store/support.js";
import { startHttp } from "../support/http.js";

const [KIB, MIB] = [2 ** 10, 2 ** 20];
const x = (length: number) => "x".repeat(length);
const shortened = (more: object) => abridged({ kind: "unknown", code: "A", retryable: false, message: "", ...more });

/** The log of a loop whose items each print one of these texts. */
async function logOf(texts: string[], fields = "") {
  const { run, engine } = await testEngine({
    probe: ({ output, input }) => output("stdout", Buffer.from(texts[Number(input.n)])),
  });
  const { execution_id: id } = await run(
    `workflow: [{ step: start, loop: { in: "{{ ${texts.length} }}", iterator: n }, tool: { kind: probe, ${fields} } }]`,
  );
  let page = await engine.executions.logs(id);
  const entries = [...page.entries];
  while (page.more) entries.push(...(page = await engine.executions.logs(id, { after: page.next })).entries);
  return entries;
}

const hasNotice = (entries: { stream: string }[]) => entries.some(({ stream }) => stream === "notice");
const line = (length: number) => `${x(length - 1)}\n`;

async function keepsExchange(body: string, requestLength = 0) {
  await using api = await startHttp((_, response) => void response.writeHead(400).end(body));
  const { run, engine } = await testEngine({ engine: { network: { allow: ["127.0.0.1"] } } });
  const request = `GET ${api.url}/?`.padEnd(requestLength, "x");
  const { execution_id: id } = await run(
    `workflow: [{ step: start, tool: { kind: http, url: "${request.slice(4)}" } }]`,
  );
  const { failure } = (await engine.executions.logs(id)).entries.at(-1)!;
  return failure?.request === request && failure.response === body;
}

async function keepsWorkDirectory(command: string, engine = {}) {
  const { run } = await testEngine({ engine });
  const { warnings = [] } = await run(
    `workflow: [{ step: start, tool: { kind: shell, command: "${command}; exit 1" } }]`,
  );
  return !JSON.stringify(warnings).includes("discarded");
}

function staysCached(bytes: number, maxResultBytes: number) {
  const caches = new ValueCaches(maxResultBytes);
  const clearCache = vi.fn();
  for (const cachedBytes of [1, bytes - 1]) caches.noteUse({ cachedBytes, clearCache } as any);
  return clearCache.mock.calls.length === 0;
}

// prettier-ignore
test.each<[what: string, limit: number, isWhole: (size: number) => boolean | Promise<boolean>]>([
  ["a failure's message", 8_000, (n) => shortened({ message: x(n) }).message === x(n)],
  ["a failure's details", 8_000, (n) => "details" in shortened({ details: { a: x(n - 8) } })],
  ["a task's log", 320 * KIB, async (n) => !hasNotice(await logOf([line(n)]))],
  ["an execution's log", 64 * MIB, async (n) => !hasNotice(await logOf([...Array(255).fill(line(256 * KIB)), line(n - 255 * 256 * KIB)]))],
  ["the end of a failure's output", 4 * KIB, async (n) => (await logOf([line(n)], "fail: hard")).at(-1)?.failure?.output === line(n)],
  ["a failure's response", 4 * KIB, (n) => keepsExchange(x(n))],
  ["a failure's request", 4 * KIB, (n) => keepsExchange("no", n)],
  ["a work directory's bytes", 10, (n) => keepsWorkDirectory(`printf %${n}s x >a`, { max_output_bytes: 10 })],
  ["results in memory", 256 * MIB, (n) => staysCached(n, MIB)],
  ["results in memory, where one may have 200 MiB,", 400 * MIB, (n) => staysCached(n, 200 * MIB)],
  ["a secret that is masked in every spelling", 64 * KIB, (n) => {
    const secret = `<${randomBytes(n).toString("hex").slice(0, n - 2)}>`;
    return new Masker([new Secret(secret)]).maskText(`&lt;${secret.slice(1, -1)}&gt;`) === "[secret]";
  }],
  ["binary cells of a result", 10_000, async (n) => {
    const stored = new Map();
    const results = { get: async (name: string) => stored.get(name), put: async (value: unknown, name = "") => (stored.set(name, value), name) };
    const cells = Array.from({ length: n }, (_, cell) => btoa(String(cell)));
    await rememberBinaryCells({ results }, cells);
    return (await knownBinaryCells({ results }, cells)).length === n;
  }],
])("%s: whole at %d, and not at one more", async (_, limit, isWhole) => {
  expect([await isWhole(limit), await isWhole(limit + 1)]).toEqual([true, false]);
});

test("a value of 4 bytes is masked, and one of 3 is not", () => {
  expect(["k7q", "7qé", "k7qz"].map((value) => new Masker([new Secret(value)]).maskText(value))).toEqual([
    "k7q",
    "[secret]",
    "[secret]",
  ]);
});

test("a payload stays in its history up to 16 KiB, once it is compressed and encrypted", async () => {
  const codec = new StoreCodec(await testStore());
  const payloads = [Buffer.alloc(MIB), randomBytes(16 * KIB - 64), randomBytes(16 * KIB)].map((data) => ({
    metadata: { encoding: Buffer.from("binary/plain") },
    data,
  }));
  const encoded = await codec.encode(payloads);
  expect(encoded.map(({ metadata }) => "stored" in metadata!)).toEqual([false, false, true]);
  expect((await codec.decode(encoded)).map(({ data }, at) => payloads[at].data.equals(data!))).toEqual([
    true,
    true,
    true,
  ]);
});

test.each([
  [2 ** 20, 2 ** 20],
  [0, totalmem()],
])("in a container of %d bytes, code may have three quarters of %d", (container, available) => {
  vi.spyOn(process, "constrainedMemory").mockReturnValue(container);
  expect(codeLimits(parseConfig({}, { env: {} }).engine).memory_bytes).toBe(Math.floor(available * 0.75));
});
