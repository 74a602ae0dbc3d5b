import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { constants, mkdtempSync, openSync, readSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { KeywardError, systemCode, systemCause } from "../../core/errors.js";
import { type MaskStream, Masker } from "../../core/mask/masker.js";
import { programPath } from "../../core/programs.js";
import type { Secret } from "../../core/secret.js";
import type { Handover } from "./mask-background.program.js";

/** The most that a pipe holds on Linux, and more than any spelling of a secret that fits in a variable. */
const MAX_PIPE_BYTES = 1024 * 1024;

type Target = typeof process.stdout | typeof process.stderr;

/** A pipe that a command writes to, and whose content goes to `target` with the secrets masked. */
export class MaskedOutput {
  /** For the command. Close it here once the command has its copy. */
  readonly writeEnd: number;
  readonly #readEnd: number;
  readonly #source: Socket;
  readonly #mask: MaskStream;
  readonly #recent: Buffer[] = [];
  #recentBytes = 0;
  #writeError: string | undefined;

  constructor(
    private readonly target: Target,
    private readonly secrets: readonly Secret[],
  ) {
    [this.#readEnd, this.writeEnd] = openPipe();
    this.#mask = new Masker(secrets).stream();
    this.#source = new Socket({ fd: this.#readEnd, readable: true, writable: false });
    this.#source.on("data", (chunk: Buffer) => {
      if (!this.#copy(chunk)) this.#source.pause();
    });
    target.on("drain", this.#resume).on("error", this.#breakPipe);
  }

  /** Call it when the command has ended. Resolves once all that the command wrote has gone out. */
  async finish(): Promise<void> {
    this.target.off("drain", this.#resume);
    if (this.#source.destroyed || this.#drain()) this.target.write(this.#mask.end());
    else await this.#handOver();
    this.#source.destroy();
    await new Promise((resolve) => this.target.write("", resolve));
    // A stream emits its error after the write's callback.
    await nextTurn();
    this.target.off("error", this.#breakPipe);
    if (this.#writeError === undefined || this.#writeError === "EPIPE") return;
    const hint = "Check where it goes, and the free space there.";
    throw new KeywardError("conflict", `The command's output could not be written (${this.#writeError}).`, hint);
  }

  readonly #resume = (): void => void this.#source.resume();

  /** The reader has gone, as `head` does. The command gets SIGPIPE at its next write. */
  readonly #breakPipe = (error: unknown): void => {
    this.#writeError ??= systemCause(error);
    this.#source.destroy();
  };

  #copy(chunk: Buffer): boolean {
    this.#recent.push(chunk);
    this.#recentBytes += chunk.length;
    if (this.#recentBytes > 2 * MAX_PIPE_BYTES) {
      this.#recent.push(Buffer.concat(this.#recent.splice(0)).subarray(-MAX_PIPE_BYTES));
      this.#recentBytes = MAX_PIPE_BYTES;
    }
    return this.target.write(this.#mask.write(chunk));
  }

  /** Copies what the pipe holds now. False when a background job still has it open. */
  #drain(): boolean {
    // Reading a paused stream emits what it has buffered as `data`.
    this.#source.pause().read();
    for (let total = 0; total <= MAX_PIPE_BYTES;) {
      const chunk = Buffer.alloc(64 * 1024);
      let length: number;
      try {
        length = readSync(this.#readEnd, chunk);
      } catch (error) {
        if (systemCode(error) === "EAGAIN") return false;
        throw error;
      }
      if (length === 0) return true;
      this.#copy(chunk.subarray(0, length));
      total += length;
    }
    return false;
  }

  /** A background job must be able to write after keyward has exited, so a process of its own masks the rest. */
  async #handOver(): Promise<void> {
    const masker = spawn(process.execPath, [programPath("mask-background.js")], {
      cwd: "/",
      env: {},
      detached: true,
      stdio: ["pipe", this.target.fd, "ignore", this.#readEnd],
    });
    this.#source.destroy();
    masker.unref();
    const handover: Handover = {
      secrets: this.secrets.map((secret) => [secret.reveal().toString("base64"), secret.structured]),
      recent: Buffer.concat(this.#recent).toString("base64"),
    };
    // It starts to copy when its input ends, which must be after what is still queued here.
    await new Promise((resolve) => this.target.write("", resolve));
    if (masker.stdin) await once(masker.stdin.end(JSON.stringify(handover)), "finish");
  }
}

/** Node's own "pipes" are sockets, which `> /dev/stdout` cannot open. A container's root may be read-only. */
function openPipe(): [readEnd: number, writeEnd: number] {
  let cause: unknown;
  for (const parent of [tmpdir(), "/dev/shm"]) {
    try {
      return openPipeIn(mkdtempSync(join(parent, "keyward-")));
    } catch (error) {
      cause ??= error;
    }
  }
  throw new KeywardError(
    "missing_dependency",
    `Cannot make a pipe in ${tmpdir()} (${systemCode(cause) ?? "mkfifo failed"}).`,
    "Set TMPDIR to a directory that you may write to, and install `mkfifo`.",
  );
}

function openPipeIn(directory: string): [readEnd: number, writeEnd: number] {
  const path = join(directory, "pipe");
  try {
    execFileSync("/bin/sh", ["-c", 'command -p mkfifo "$0"', path], { env: {}, stdio: "ignore" });
    const readEnd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    return [readEnd, openSync(path, constants.O_WRONLY)];
  } finally {
    rmSync(directory, { recursive: true });
  }
}
