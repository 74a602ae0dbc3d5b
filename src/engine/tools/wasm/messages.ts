/** What the thread that runs a module is given. */
export interface WasmJob {
  readonly module: Uint8Array;
  readonly entry: string;
  readonly input: Uint8Array;
  readonly maxMemoryBytes: number;
  /** For the output and all effects together. */
  readonly maxOutputBytes: number;
}

/** Something that a module asked for. It is applied only after the module has returned. */
export type Effect =
  | { readonly kind: "event"; readonly data: Uint8Array }
  | { readonly kind: "result" | "object"; readonly key: string; readonly data: Uint8Array };

export type FaultCode = "WASM_INVALID" | "WASM_TRAP" | "WASM_MEMORY" | "WASM_OUTPUT";

export type WasmReport =
  | { readonly output: Uint8Array; readonly effects: readonly Effect[] }
  | { readonly code: FaultCode; readonly message: string };

export class ModuleFault extends Error {
  constructor(
    readonly code: FaultCode,
    message: string,
  ) {
    super(message);
  }
}
