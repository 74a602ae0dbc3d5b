import { join } from "node:path";
import { expect, test } from "vitest";
import loadWabt from "wabt";
import { scratch } from "../../support/scratch.js";
import { CANARY, toolContract } from "./contract.js";
import { startTools } from "./harness.js";

const wabt = await loadWabt();

const ECHO =
  "(i64.or (i64.shl (i64.extend_i32_u (local.get $at)) (i64.const 32)) (i64.extend_i32_u (local.get $size)))";
const EFFECTS = `
  (import "noetl" "event_publish" (func $event (param i32 i32) (result i32)))
  (import "noetl" "result_put" (func $result (param i32 i32 i32 i32) (result i32)))
  (import "noetl" "object_put" (func $object (param i32 i32 i32 i32) (result i32)))`;
const PUT = (kind: string, keyLength: number) =>
  `(drop (call $${kind} (i32.const 0) (i32.const ${keyLength}) (local.get $at) (local.get $size)))`;
const PUBLISH = "(drop (call $event (local.get $at) (local.get $size)))";

/** The fields that run a module whose entry has this body. Its memory starts with the text `key`. */
function running(body: string, { head = "", pages = "1", name = "module.wasm" } = {}) {
  const source = `(module ${head} (memory (export "memory") ${pages}) (data (i32.const 0) "key")
    (func (export "alloc") (param i32) (result i32) (i32.const 16))
    (func (export "run") (param $at i32) (param $size i32) (result i64) ${body}))`;
  const bytes = Buffer.from(wabt.parseWat("module.wat", source).toBinary({}).buffer);
  return { plugin: { path: join(scratch({ [name]: bytes }), name) } };
}

const threads = () => (process.report.getReport() as any).workers.length;

toolContract({
  kind: "wasm",
  authenticates: false,
  works: () => ({
    fields: running(ECHO),
    input: { id: 9007199254740993n },
    data: { output: { id: 9007199254740993n }, output_b64: btoa('{"id":9007199254740993}') },
  }),
  hangs() {
    const before = threads();
    return {
      fields: running("(loop $again (br $again)) (i64.const 0)"),
      input: { CANARY },
      isRunning: () => threads() > before,
    };
  },
  failures() {
    const failing = (code: string, fields: any) => ({
      fields,
      input: { CANARY },
      hard: true,
      error: { code, retryable: false },
    });
    return [
      failing("CONFIG", {}),
      failing("MODULE_NOT_FOUND", { plugin: { path: join(scratch(), "absent.wasm") } }),
      failing("WASM_INVALID", { plugin: { path: join(scratch({ "text.wasm": "text" }), "text.wasm") } }),
      failing("WASM_INVALID", { plugin: { ...running(ECHO).plugin, entry: "other" } }),
      failing("WASM_INVALID", running(ECHO, { head: '(import "wasi_snapshot_preview1" "fd_write" (func))' })),
      failing("WASM_INVALID", running(ECHO, { head: '(import "noetl" "toString" (func))' })),
      failing("WASM_INVALID", running(ECHO, { head: "(table 1 funcref)".repeat(11) })),
      failing("WASM_TRAP", running("(unreachable)")),
      failing("WASM_TRAP", running("(i64.const -1)")),
      failing("WASM_OUTPUT", running(`(loop $again ${PUBLISH} (br $again)) ${ECHO}`, { head: EFFECTS })),
    ];
  },
});

test("memory and tables stop growing at their caps, whatever the module declares", async () => {
  const { run } = startTools({ settings: { tool_limits: { wasm_memory_bytes: 4 * 65_536 } } });
  const growing = (grow: string) => `(if (i32.lt_s ${grow} (i32.const 0)) (then (unreachable))) ${ECHO}`;
  const byPages = (pages: number) => growing(`(memory.grow (i32.const ${pages}))`);
  const byEntries = (entries: number) =>
    running(growing(`(table.grow 0 (ref.null func) (i32.const ${entries}))`), { head: "(table 1 funcref)" });
  expect((await run("wasm", running(byPages(3)))).status).toBe("success");
  expect((await run("wasm", running(byPages(4), { pages: "1 100" }))).status).toBe("error");
  expect((await run("wasm", running(byPages(1), { pages: "4" }))).error.code).toBe("WASM_MEMORY");
  expect((await run("wasm", running(ECHO, { pages: "5" }))).error.code).toBe("WASM_MEMORY");
  expect((await run("wasm", byEntries(10))).error).toBeUndefined();
  expect((await run("wasm", byEntries(100_000))).status).toBe("error");
});

test("an effect with too long a key is refused to the module", async () => {
  const { run } = startTools();
  const stored = async (keyLength: number) =>
    (await run("wasm", running(PUT("object", keyLength) + ECHO, { head: EFFECTS }))).data.flush.objects_stored;
  expect([await stored(1_024), await stored(1_025)]).toEqual([1, 0]);
});

test("a module may have 10 tables of 100,000 entries and 1,000 effects, and no more", async () => {
  const { run } = startTools();
  const codeOf = async (body: string, head: string) => (await run("wasm", running(body + ECHO, { head }))).error?.code;
  expect(await codeOf(PUBLISH.repeat(1_000), EFFECTS + "(table 100000 funcref)".repeat(10))).toBeUndefined();
  expect(await codeOf("", "(table 100001 funcref)")).toBe("WASM_INVALID");
  expect(await codeOf(PUBLISH.repeat(1_001), EFFECTS)).toBe("WASM_OUTPUT");
});

test("output is limited in size", async () => {
  const { run } = startTools({ settings: { tool_limits: { response_bytes: 1000 } } });
  expect((await run("wasm", running("(i64.const 1001)"))).error.code).toBe("WASM_OUTPUT");
});

test("effects apply after a run that returns, and not after a trap", async () => {
  const { run } = startTools();
  const effects = PUBLISH + PUT("result", 3) + PUT("object", 1);
  const stored = (name: string) => run("artifact", { result_ref: `result/${name}` });
  expect((await run("wasm", running(`${effects} (unreachable)`, { head: EFFECTS }))).events).toEqual([]);
  expect((await stored("key")).status).toBe("error");

  const { data, events } = await run("wasm", running(effects + ECHO, { head: EFFECTS }), { input: { a: 1 } });
  expect(data.flush).toEqual({ results_stored: 1, objects_stored: 1, events_published: 1, errors: [] });
  expect(events).toEqual([{ type: "wasm.event", context: { a: 1 } }]);
  expect((await stored("key")).data).toEqual({ a: 1 });
  expect((await stored("k")).data).toEqual({ base64: btoa('{"a":1}'), size: 7 });
});

test("an effect that is not JSON fails the step and keeps the output", async () => {
  const fields = running(`(drop (call $event (i32.const 0) (i32.const 3))) ${ECHO}`, { head: EFFECTS });
  expect(await startTools().run("wasm", fields)).toMatchObject({
    hard: false,
    error: { code: "WASM_FLUSH" },
    data: { output: {} },
  });
});

test("a path without an extension takes its version", async () => {
  const path = running(ECHO, { name: "echo@2.wasm" }).plugin.path.replace("@2.wasm", "");
  expect((await startTools().run("wasm", { plugin: { path, version: 2 } })).status).toBe("success");
});
