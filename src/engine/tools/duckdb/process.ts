import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { untilAborted } from "../../../core/http-exchange.js";
import { parseVerbatim, stringifyJson } from "../../../core/json.js";
import { programPath } from "../../../core/programs.js";
import type { SandboxProcess, Sandbox } from "../../sandbox/types.js";
import { untilSettled } from "../deadline.js";
import { tooLarge, toolError } from "../errors.js";
import { type Reservation, meter } from "../reply-budget.js";
import { DUCKDB_PACKAGE } from "./extensions.js";
import { type DuckdbReply, type DuckdbRequest, REPLY_MARK } from "./messages.js";

const IDLE_MS = 30_000;
const NEWLINE = 10;
/** Room for column names and error messages beside the rows. */
const REPLY_OVERHEAD = 2 ** 20;

/** One execution's DuckDB. Calls take turns, since a database file has one writer and its secrets are shared. */
export class DuckdbProcess {
  #child: SandboxProcess | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #idle: NodeJS.Timeout | undefined;

  constructor(
    private readonly sandbox: Sandbox,
    private readonly extensionDirectory: string | undefined,
    private readonly reserve: () => Reservation,
  ) {}

  ask(request: DuckdbRequest, signal: AbortSignal): Promise<DuckdbReply> {
    const before = this.#turn;
    const reply = untilAborted(before, signal).then(() => this.#exchange(request, signal));
    this.#turn = Promise.allSettled([before, reply]).then(() => undefined);
    return reply;
  }

  async close(): Promise<void> {
    clearTimeout(this.#idle);
    const child = this.#child;
    this.#child = undefined;
    child?.kill();
    await child?.ended;
  }

  /** A call is stopped by ending the process. DuckDB's log brings back what was committed. */
  async #exchange(request: DuckdbRequest, signal: AbortSignal): Promise<DuckdbReply> {
    clearTimeout(this.#idle);
    const child = (this.#child ??= this.#start());
    child.stdin.write(`${stringifyJson(request)}\n`);
    const reservation = this.reserve();
    const stop = (): void => {
      reservation.release();
      child.kill();
    };
    try {
      const reply = await untilSettled(signal, stop, nextReply(child, request.limit, reservation));
      signal.throwIfAborted();
      this.#idle = setTimeout(() => void this.close(), IDLE_MS).unref();
      return parseVerbatim(reply) as unknown as DuckdbReply;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  #start(): SandboxProcess {
    const program = programPath("duckdb.js");
    const entry = createRequire(import.meta.url).resolve(DUCKDB_PACKAGE);
    const packages = /^.*?\/node_modules(?=\/)/.exec(entry)?.[0] ?? dirname(entry);
    const node = [process.execPath, join(process.execPath, "../../lib")];
    const extensions = this.extensionDirectory === undefined ? [] : [this.extensionDirectory];
    const child = this.sandbox.launch(
      [process.execPath, program, entry],
      [...node, dirname(program), packages, ...extensions],
    );
    child.stderr.resume();
    return child;
  }
}

function nextReply({ stdout }: SandboxProcess, limit: number, reservation: Reservation): Promise<string> {
  let stopMetering = (): void => undefined;
  return new Promise<string>((resolve, reject) => {
    stopMetering = meter(stdout, reservation, reject);
    const chunks: Buffer[] = [];
    let size = 0;
    const ended = (): void =>
      reject(toolError("unknown", "DUCKDB_CRASHED", "DuckDB's process ended early.", "Try a lower `memory_limit`."));
    const receive = (chunk: Buffer): void => {
      size += chunk.length;
      if (size > limit + REPLY_OVERHEAD) {
        reject(tooLarge("The query's result", limit, "response_bytes"));
        return;
      }
      chunks.push(chunk);
      if (chunk.at(-1) !== NEWLINE) return;
      const line = Buffer.concat(chunks.splice(0))
        .toString()
        .split("\n")
        .find((text) => text.startsWith(REPLY_MARK));
      if (line === undefined) return;
      stdout.off("data", receive).off("close", ended);
      resolve(line.slice(REPLY_MARK.length));
    };
    if (stdout.closed) ended();
    else stdout.on("data", receive).once("close", ended);
  }).finally(stopMetering);
}
