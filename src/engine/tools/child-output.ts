import type { Readable } from "node:stream";
import { tooLarge } from "./errors.js";
import { meter } from "./reply-budget.js";
import type { ToolCall } from "./tool.js";

interface Child {
  /** Resolves once the program has ended, which may be before its output has been read. */
  readonly exited: Promise<unknown>;
  kill(): void;
}

/** Gathers what a child sends on one stream, and stops the child when that is too much. */
export class Capture {
  readonly #chunks: Buffer[] = [];
  #size = 0;
  #refusal: Error | undefined;

  constructor(
    call: ToolCall,
    child: Child,
    stream: Readable,
    private readonly limit: { readonly what: string; readonly bytes: number; readonly setting: string },
    watch?: (chunk: Buffer) => void,
  ) {
    stream.on("data", (chunk: Buffer) => {
      this.#size += chunk.length;
      if (this.#size > limit.bytes) {
        child.kill();
        return;
      }
      this.#chunks.push(chunk);
      watch?.(chunk);
    });
    const stopMetering = meter(stream, call.workspace.reserve(call.key), (error) => {
      this.#refusal = error;
      child.kill();
    });
    // An ended child's pipes are closed after a short time, so what is left in them must not wait.
    void child.exited.then(stopMetering, stopMetering);
    stream.resume();
  }

  /** Throws `too_large` rather than give a part. */
  bytes(): Buffer {
    if (this.#refusal) throw this.#refusal;
    if (this.#size > this.limit.bytes) throw tooLarge(this.limit.what, this.limit.bytes, this.limit.setting);
    return Buffer.concat(this.#chunks);
  }

  text(): string {
    return this.bytes().toString();
  }
}

interface Printing extends Child {
  readonly stdout: Readable;
  readonly stderr: Readable;
}

/** Shows a child's output as it comes. The function returned gives all of it, once the child has ended. */
export function captureOutput(call: ToolCall, child: Printing): () => { stdout: Buffer; stderr: string } {
  const bytes = call.workspace.settings.tool_limits.output_bytes;
  const capture = (name: "stdout" | "stderr"): Capture =>
    new Capture(call, child, child[name], { what: `The step's ${name}`, bytes, setting: "output_bytes" }, (chunk) =>
      call.output(name, chunk),
    );
  const [stdout, stderr] = [capture("stdout"), capture("stderr")];
  return () => ({ stdout: stdout.bytes(), stderr: stderr.text() });
}

/** Captures a child's answer to keyward, such as a result or a file. */
export function captureReply(call: ToolCall, what: string, child: Child, stream: Readable): Capture {
  const bytes = call.workspace.settings.tool_limits.response_bytes;
  return new Capture(call, child, stream, { what, bytes, setting: "response_bytes" });
}
