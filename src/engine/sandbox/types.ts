import type { Readable, Writable } from "node:stream";
import type { KeywardError } from "../../core/errors.js";
import type { Relay } from "../../egress/relay/index.js";
import type { CodeLimits } from "./settings.js";

/** How the person who started an execution widened its view of the machine. Stored with the execution. */
export interface HostAccess {
  /** The directory that `keyward run` was started in. Absent under `serve`. */
  readonly directory?: string;
  /** Where relative script paths start, besides `directory`. */
  readonly playbookDirectory?: string;
  readonly expose?: readonly string[];
  readonly passEnv?: readonly string[];
}

/** Where an execution's code has left its files, as real paths. */
export interface CodeDirectories {
  readonly work: string;
  /** Where its steps started. */
  readonly current: string;
  /** What its sandbox did not show, even under `current`. */
  readonly hidden: readonly string[];
}

export type SandboxStatus =
  | { readonly active: true; readonly privateNetwork: true }
  | {
      /** Whether bubblewrap is in use. */
      readonly active: boolean;
      readonly privateNetwork: false;
      /** What is missing and why, and what follows from that. */
      readonly message: string;
      readonly hint: string;
    };

/** One execution's view of the machine. Without bubblewrap it is only a work directory and a clean environment. */
export interface Sandbox {
  /** Private to the execution, and kept until it has finished. It has the same path inside and outside. */
  readonly workDirectory: string;
  /** Where a relative script path is looked for, in order. Children start in the first. */
  readonly scriptDirectories: readonly string[];
  /** The base environment, which is all that a child starts with. */
  readonly env: Readonly<Record<string, string>>;
  readonly limits: CodeLimits;
  /** What carries its connections. Undefined when it shares the machine's network. */
  readonly relay: Relay | undefined;
  /** Enforces `limits` during a call. The function returned ends that, and gives the error if one was passed. */
  watchLimits(): () => Promise<KeywardError | undefined>;
  /**
   * Starts a program that may also read the paths in `readable`. Arguments are visible to the whole machine,
   * and variables would reach bubblewrap itself, so whatever comes from a playbook goes to standard input.
   */
  launch(command: readonly string[], readable?: readonly string[]): SandboxProcess;
}

/** A program and all that it started. None of it outlives the program, or keyward. */
export interface SandboxProcess {
  readonly pid: number | undefined;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Resolves once the command has ended, which may be before its output has been read. */
  readonly exited: Promise<unknown>;
  /** The exit status as a shell reports it, once both streams have ended. It never rejects. */
  readonly ended: Promise<number>;
  kill(): void;
}
