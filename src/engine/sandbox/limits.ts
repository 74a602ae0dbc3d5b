import { totalmem } from "node:os";
import { KeywardError } from "../../core/errors.js";
import type { Cgroup } from "./cgroup.js";
import type { CodeLimits, SandboxSettings } from "./settings.js";
import { diskBytes, freeBytes, memoryFileBytes, processesUnder, proportionalBytes } from "./usage.js";

const CHECK_EVERY_MS = 200;
/** Between calls only a process that a step left behind can be at work. */
const IDLE_CHECK_EVERY_MS = 5_000;
const MEASURE_DISK_EVERY_MS = 30_000;

type Limit = keyof CodeLimits;

const EXCESS: Readonly<Record<Limit, (limit: number) => string>> = {
  memory_bytes: (limit) => `used more than ${limit} bytes of memory`,
  processes: (limit) => `had more than ${limit} processes and threads`,
  work_bytes: (limit) => `kept more than ${limit} bytes in its work directory and /tmp`,
};

/** By default code may have three quarters of the memory that keyward's machine or container has. */
export function codeLimits({ code_limits: limits }: Pick<SandboxSettings, "code_limits">): CodeLimits {
  const available = Math.min(process.constrainedMemory() || Infinity, totalmem());
  return { ...limits, memory_bytes: limits.memory_bytes ?? Math.floor(available * 0.75) };
}

export interface Watched {
  readonly directories: readonly [string, ...string[]];
  readonly cgroup: Cgroup | undefined;
  /** The processes that keyward started. */
  pids(): number[];
  killAll(): void;
}

/** Ends all of an execution's code when it passes a limit. Without a cgroup it measures the processes itself. */
export class LimitWatcher {
  readonly #calls = new Set<{ exceeded?: KeywardError }>();
  #disk: { bytes: number; free: number; at: number };
  #measuring: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly limits: CodeLimits,
    private readonly watched: Watched,
  ) {
    this.#disk = { bytes: 0, free: freeBytes(watched.directories[0]), at: performance.now() };
  }

  /** For one call. The function returned ends it, and gives the error if a limit was passed meanwhile. */
  watch(): () => Promise<KeywardError | undefined> {
    const call: { exceeded?: KeywardError } = {};
    this.#calls.add(call);
    if (this.#calls.size === 1) this.#checkEvery(CHECK_EVERY_MS);
    return async () => {
      this.#stopFor(this.watched.cgroup?.enforced());
      await this.#checkDisk(false);
      this.#calls.delete(call);
      if (this.#calls.size === 0 && this.#timer) this.#checkEvery(IDLE_CHECK_EVERY_MS);
      return call.exceeded;
    };
  }

  close(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #checkEvery(ms: number): void {
    clearInterval(this.#timer);
    this.#timer = setInterval(() => {
      const { cgroup } = this.watched;
      this.#stopFor(cgroup ? cgroup.enforced() : this.#measureProcesses());
      if (this.watched.pids().length > 0) void this.#checkDisk(this.#calls.size > 0);
    }, ms).unref();
  }

  #measureProcesses(): Limit | undefined {
    const processes = processesUnder(this.watched.pids());
    const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);
    if (sum(processes.map(({ threads }) => threads)) > this.limits.processes) return "processes";
    const left = this.limits.memory_bytes - sum(processes.filter(({ isInit }) => isInit).map(memoryFileBytes));
    if (sum(processes.map(({ residentBytes }) => residentBytes)) <= left) return undefined;
    // A fork between two processes' readings counts their shared pages more than once, so an excess is read again.
    const isOver = (): boolean => sum(processesUnder(this.watched.pids()).map(proportionalBytes)) > left;
    return [1, 2, 3].every(isOver) ? "memory_bytes" : undefined;
  }

  /** Walking the files is slow, so it is done only when the disk has lost enough free space, and now and then. */
  async #checkDisk(isPeriodic: boolean): Promise<void> {
    const { directories } = this.watched;
    const free = freeBytes(directories[0]);
    // Space that others free must not hide what this execution writes afterwards.
    this.#disk.free = Math.max(this.#disk.free, free);
    const mayBeOver = this.#disk.bytes + this.#disk.free - free > this.limits.work_bytes;
    const isDue = isPeriodic && performance.now() - this.#disk.at >= MEASURE_DISK_EVERY_MS;
    if (!mayBeOver && !isDue) return;
    await (this.#measuring ??= diskBytes(directories).then((bytes) => {
      this.#disk = { bytes, free, at: performance.now() };
      this.#measuring = undefined;
      if (bytes > this.limits.work_bytes) this.#stopFor("work_bytes");
    }));
  }

  #stopFor(limit: Limit | undefined): void {
    if (limit === undefined) return;
    const message = `The execution's code ${EXCESS[limit](this.limits[limit])}, and was stopped.`;
    const error = new KeywardError("too_large", message, `Use less, or raise \`engine.code_limits.${limit}\`.`);
    for (const call of this.#calls) call.exceeded ??= error;
    this.watched.killAll();
  }
}
