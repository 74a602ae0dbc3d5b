import { constants } from "node:os";
import { maskable } from "../../core/mask/masker.js";
import { onSignals } from "../signals.js";
import { warn } from "../terminal.js";
import { type Child, SIGNALLED, startChild } from "./child.js";
import type { Inherited } from "./inherited.js";
import { RELAYED_SIGNALS } from "./signal-relay.js";
import { stopChild } from "./stop.js";
import type { Injection } from "./variables.js";

const RERAISED = ["SIGHUP", "SIGINT", "SIGTERM"] as const;
/** How long a command has between SIGTERM and SIGKILL, when it is restarted. */
const STOP_GRACE_MS = 10_000;

/** Stands in for the command: passes signals on, restarts it on request, and ends as it does. */
export class Supervisor {
  readonly #received = new Set<NodeJS.Signals>();
  #child: Child | undefined;
  /** What the command starts with once it has stopped. */
  #next: Injection | undefined;
  #stopped: Promise<void> | undefined;

  constructor(
    private readonly words: readonly string[],
    private readonly inherited: Inherited,
  ) {}

  /** Resolves when the command has ended for good, and sets the exit status. */
  async run(first: Injection): Promise<void> {
    // When the reader goes away, the command decides what that means.
    process.stdout.removeAllListeners("error");
    const stopListening = onSignals(RELAYED_SIGNALS, (signal) => {
      this.#received.add(signal);
      if (signal === "SIGINT" || signal === "SIGQUIT" || signal === "SIGTERM") this.#next = undefined;
      this.#child?.signals.relay(signal);
    });
    for (const label of first.credentials.flatMap((credential) => maskable(credential).tooShort)) {
      warn(`\`${label}\` is too short to mask, so it may show in the output.`);
    }
    const status = await this.#runFrom(first).finally(stopListening);
    process.exitCode = status;
    // A shell's loop stops at Ctrl-C, and systemd calls a stop clean, only if the process died of the signal.
    const fatal = RERAISED.find(
      (signal) => this.#received.has(signal) && status === SIGNALLED + constants.signals[signal],
    );
    if (fatal) process.once("exit", () => process.kill(process.pid, fatal));
  }

  restart(injection: Injection): void {
    const child = this.#child;
    // After SIGTERM the command is on its way out.
    if (!child || this.#received.has("SIGTERM")) return;
    this.#stopped ??= stopChild(child, STOP_GRACE_MS);
    this.#next = injection;
  }

  async #runFrom({ env, credentials }: Injection): Promise<number> {
    const secrets = credentials.flatMap((credential) => maskable(credential).secrets);
    this.#child = startChild({ words: this.words, ...this.inherited, env, secrets });
    const status = await this.#child.ended;
    await this.#stopped;
    const next = this.#next;
    this.#child = this.#next = this.#stopped = undefined;
    return next ? this.#runFrom(next) : status;
  }
}
