import { ModuleFault } from "./messages.js";

export const PAGE_BYTES = 65_536;

const HEADER_BYTES = 8;
const TABLE_SECTION = 4;
const MEMORY_SECTION = 5;
const MAX_TABLES = 10;
const MAX_TABLE_ENTRIES = 100_000;
const PLAIN_REFERENCE_TYPES = [0x70, 0x6f];

/**
 * A host cannot refuse growth in JavaScript's WebAssembly API, so the cap is written into the module
 * as the maximum of its memory and tables. The module must have been validated.
 */
export function limitMemory(module: Uint8Array, maxPages: number): Uint8Array {
  const reader = new Reader(module);
  const parts = [reader.bytes(HEADER_BYTES)];
  while (!reader.isAtEnd) {
    const id = reader.number();
    let content = reader.bytes(reader.number());
    if (id === MEMORY_SECTION) content = limitedMemories(new Reader(content), maxPages);
    if (id === TABLE_SECTION) content = limitedTables(new Reader(content));
    parts.push(Uint8Array.of(id, ...encode(content.length)), content);
  }
  return Buffer.concat(parts);
}

function limitedMemories(section: Reader, maxPages: number): Uint8Array {
  if (section.number() !== 1) throw new ModuleFault("WASM_INVALID", "The module must have exactly one memory.");
  return Uint8Array.of(1, ...limited(section, maxPages, tooMuchMemory));
}

function limitedTables(section: Reader): Uint8Array {
  const count = section.number();
  if (count > MAX_TABLES) throw new ModuleFault("WASM_INVALID", `The module has more than ${MAX_TABLES} tables.`);
  const tables = Array.from({ length: count }, () => {
    const type = section.number();
    if (!PLAIN_REFERENCE_TYPES.includes(type)) throw new ModuleFault("WASM_INVALID", "The module has a typed table.");
    return [type, ...limited(section, MAX_TABLE_ENTRIES, tableTooLong)];
  });
  return Uint8Array.of(count, ...tables.flat());
}

function limited(section: Reader, cap: number, startsLarger: () => ModuleFault): number[] {
  const flags = section.number();
  if (flags > 1) throw new ModuleFault("WASM_INVALID", "The module has shared or 64-bit memory.");
  const initial = section.number();
  if (initial > cap) throw startsLarger();
  const maximum = flags === 1 ? Math.min(section.number(), cap) : cap;
  return [1, ...encode(initial), ...encode(maximum)];
}

function tooMuchMemory(): ModuleFault {
  return new ModuleFault("WASM_MEMORY", "The module starts with more memory than it may have.");
}

function tableTooLong(): ModuleFault {
  return new ModuleFault("WASM_INVALID", `A table of the module starts with more than ${MAX_TABLE_ENTRIES} entries.`);
}

/** As unsigned LEB128. */
function encode(number: number): number[] {
  return number < 128 ? [number] : [(number % 128) + 128, ...encode(Math.floor(number / 128))];
}

class Reader {
  #offset = 0;

  constructor(private readonly source: Uint8Array) {}

  get isAtEnd(): boolean {
    return this.#offset >= this.source.length;
  }

  bytes(length: number): Uint8Array {
    return this.source.subarray(this.#offset, (this.#offset += length));
  }

  number(): number {
    const byte = this.source[this.#offset++] ?? 0;
    return byte < 128 ? byte : byte - 128 + 128 * this.number();
  }
}
