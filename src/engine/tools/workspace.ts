import type { NetworkGuard } from "../../egress/guard.js";
import type { CodeDirectories, Sandbox } from "../sandbox/types.js";
import type { Holding } from "./input-budget.js";
import type { Reservation } from "./reply-budget.js";
import type { ToolSettings } from "./settings.js";

/** Something that the calls of one execution share, such as a pool of connections. */
export interface Resource {
  close(): Promise<unknown>;
}

/** What the tools of one execution share, and no other execution can reach. It costs nothing until it is used. */
export interface Workspace {
  readonly settings: ToolSettings;
  /** Every connection that a tool opens goes through it. */
  readonly network: NetworkGuard;
  /** Draws on the process's budget for replies. The streams of one child pass their call's key. */
  readonly reserve: (call?: string) => Reservation;
  /** Like `reserve`, for what a transfer reads before it has a holding. */
  readonly reserveFirstChunk: (call: string) => Reservation;
  /** The same budget, for what the call with this key keeps until it ends. */
  readonly holding: (call: string) => Holding;
  /** Where the playbook's code runs and its paths are opened. */
  sandbox(): Promise<Sandbox>;
  /** The resource under `key`, opened on first use and closed with the workspace. A failure to open is not kept. */
  shared<T extends Resource>(key: string, open: () => Promise<T>): Promise<T>;
  /** Holds the work directory. It exists only once a sandbox has been opened, perhaps before a resume. */
  readonly root: string;
  /** Ends all of its code for good, so that its files no longer change. Undefined if it has none here. */
  endCode(): Promise<CodeDirectories | undefined>;
  /** Ends its processes and connections. The work directory stays when the execution will be resumed. */
  close(options: { readonly finished: boolean }): Promise<void>;
}
