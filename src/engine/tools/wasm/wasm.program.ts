import { isUtf8 } from "node:buffer";
import { parentPort, workerData } from "node:worker_threads";
import { PAGE_BYTES, limitMemory } from "./limit-memory.js";
import { type Effect, type WasmJob, ModuleFault, type WasmReport } from "./messages.js";

// TypeScript declares WebAssembly only along with the DOM.
declare const WebAssembly: {
  Module: { new (bytes: Uint8Array): object; imports(module: object): { module: string; name: string }[] };
  Instance: new (module: object, imports: object) => { exports: Record<string, unknown> };
  Memory: new () => { buffer: ArrayBuffer };
  validate(bytes: Uint8Array): boolean;
};

const MAX_EFFECTS = 1000;
const MAX_KEY_BYTES = 1024;
/** What a host function returns to the module. */
const STATUS = { ok: 0, outOfBounds: 2 };

const job = workerData as WasmJob;
const effects: Effect[] = [];
let memory: { buffer: ArrayBuffer } | undefined;
let copiedBytes = 0;

const hostFunctions = {
  event_publish(pointer: number, length: number): number {
    const data = copyOut(pointer, length);
    return record(data && { kind: "event", data });
  },
  result_put: putting("result"),
  object_put: putting("object"),
};

parentPort?.postMessage(report());

function report(): WasmReport {
  try {
    return { output: callEntry(instantiate()), effects };
  } catch (error) {
    if (error instanceof ModuleFault) return { code: error.code, message: error.message };
    const cause = error instanceof Error ? error.message : "it threw an exception";
    const isFull = (memory?.buffer.byteLength ?? 0) + PAGE_BYTES > job.maxMemoryBytes;
    if (isFull) return { code: "WASM_MEMORY", message: `The module stopped with its memory at the limit: ${cause}.` };
    return { code: "WASM_TRAP", message: `The module stopped: ${cause}.` };
  }
}

function instantiate(): Record<string, unknown> {
  if (!WebAssembly.validate(job.module)) throw new ModuleFault("WASM_INVALID", "The file is not a WebAssembly module.");
  const module = new WebAssembly.Module(limitMemory(job.module, Math.floor(job.maxMemoryBytes / PAGE_BYTES)));
  const foreign = WebAssembly.Module.imports(module).find(
    (wanted) => wanted.module !== "noetl" || !Object.hasOwn(hostFunctions, wanted.name),
  );
  if (foreign) {
    throw new ModuleFault(
      "WASM_INVALID",
      `The module imports ${foreign.module}.${foreign.name}, which is not offered.`,
    );
  }
  return new WebAssembly.Instance(module, { noetl: hostFunctions }).exports;
}

function callEntry(exports: Record<string, unknown>): Uint8Array {
  if (!(exports.memory instanceof WebAssembly.Memory)) throw missingExport("memory");
  memory = exports.memory;
  const [allocate, entry] = [exportedFunction(exports, "alloc"), exportedFunction(exports, job.entry)];
  const pointer = Number(allocate(job.input.length));
  const room = view(pointer, job.input.length);
  if (!room) throw new ModuleFault("WASM_TRAP", "`alloc` returned room outside the module's memory.");
  room.set(job.input);
  const packed = entry(pointer, job.input.length);
  if (typeof packed !== "bigint") throw new ModuleFault("WASM_INVALID", `\`${job.entry}\` must return an i64.`);
  const output = copyOut(Number(packed >> 32n), Number(packed & 0xffffffffn));
  if (!output) throw new ModuleFault("WASM_TRAP", "The output lies outside the module's memory.");
  return output;
}

function exportedFunction(exports: Record<string, unknown>, name: string): (...args: number[]) => unknown {
  if (typeof exports[name] !== "function") throw missingExport(name);
  return exports[name] as (...args: number[]) => unknown;
}

function missingExport(name: string): ModuleFault {
  return new ModuleFault("WASM_INVALID", `The module does not export \`${name}\`.`);
}

function putting(kind: "result" | "object"): (...args: [number, number, number, number]) => number {
  return (keyPointer, keyLength, dataPointer, dataLength) => {
    const key = keyLength >>> 0 <= MAX_KEY_BYTES ? view(keyPointer, keyLength) : undefined;
    const data = key && isUtf8(key) ? copyOut(dataPointer, dataLength) : undefined;
    return record(key && data && { kind, key: Buffer.from(key).toString(), data });
  };
}

function record(effect: Effect | undefined): number {
  if (!effect) return STATUS.outOfBounds;
  if (effects.length === MAX_EFFECTS)
    throw new ModuleFault("WASM_OUTPUT", `The module asked for more than ${MAX_EFFECTS} effects.`);
  effects.push(effect);
  return STATUS.ok;
}

/** Undefined when the range is outside the memory. An i32 arrives signed. */
function view(pointer: number, length: number): Uint8Array | undefined {
  const [start, size] = [pointer >>> 0, length >>> 0];
  return memory && start + size <= memory.buffer.byteLength ? new Uint8Array(memory.buffer, start, size) : undefined;
}

function copyOut(pointer: number, length: number): Uint8Array | undefined {
  const bytes = view(pointer, length);
  copiedBytes += bytes?.length ?? 0;
  if (copiedBytes > job.maxOutputBytes)
    throw new ModuleFault("WASM_OUTPUT", `The module put out more than ${job.maxOutputBytes} bytes.`);
  return bytes?.slice();
}
