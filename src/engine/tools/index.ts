import { resolve } from "node:path";
import { KeywardError } from "../../core/errors.js";
import type { Environment } from "../../core/settings.js";
import { guardFor } from "../../egress/guard.js";
import { statusOf } from "../sandbox/fallback.js";
import type { SandboxSupport } from "../sandbox/support.js";
import type { HostAccess, SandboxStatus } from "../sandbox/types.js";
import { builtInKinds } from "./kinds.js";
import { openWorkspace } from "./open-workspace.js";
import { ReplyBudget } from "./reply-budget.js";
import type { ToolSettings } from "./settings.js";
import type { Tool } from "./tool.js";
import type { Workspace } from "./workspace.js";

export interface ToolboxOptions {
  readonly settings: ToolSettings;
  /** keyward's own environment, of which children get only a documented few variables. */
  readonly env: Environment;
  /** keyward's own files and directories: configuration, data, keys, token files and host modules. */
  readonly hidden: readonly string[];
  /** The configuration gives some credential `destinations`. */
  readonly expectsPlaceholders?: boolean;
  /** Holds a directory for each unfinished execution. It must last as long as they can be resumed. */
  readonly workRoot: string;
  /** Further kinds. One with the name of a built-in kind replaces it. */
  readonly extraTools?: readonly Tool[];
}

export interface Toolbox {
  readonly kinds: ReadonlyMap<string, Tool>;
  readonly budget: ReplyBudget;
  /** A new workspace, which the caller closes. It finds the files of an earlier one of the same execution. */
  workspace(executionId: string, host?: HostAccess): Workspace;
  /** For a server, whose configuration can gain destinations while code runs. */
  expectPlaceholders(): void;
  /** Rejects with `invalid_config` when the sandbox is `required` and does not work here. */
  sandboxStatus(): Promise<SandboxStatus>;
  /** Adds to `hidden`, for the sandboxes that are opened from now on. */
  hide(paths: readonly string[]): void;
}

export function createToolbox(options: ToolboxOptions): Toolbox {
  const { settings, env, hidden, workRoot, extraTools = [] } = options;
  const network = guardFor(settings.network, env);
  const budget = new ReplyBudget(settings.tool_limits.buffered_bytes);
  let { expectsPlaceholders = false } = options;
  let detected: Promise<SandboxSupport> | undefined;
  let newlyHidden: Set<string> | undefined;

  async function support(): Promise<SandboxSupport> {
    const { alsoHiding, detectSandboxSupport } = await import("../sandbox/support.js");
    detected ??= detectSandboxSupport(settings, env, [...hidden, resolve(workRoot)]);
    const added = newlyHidden;
    newlyHidden = undefined;
    if (added) detected = detected.then((known) => alsoHiding(known, [...added], env));
    return detected;
  }

  return {
    kinds: new Map([...builtInKinds({ settings, env }), ...extraTools].map((tool) => [tool.kind, tool])),
    budget,
    expectPlaceholders() {
      expectsPlaceholders = true;
    },
    async sandboxStatus() {
      const { findShortfall } = await import("../sandbox/support.js");
      return statusOf(await findShortfall(await support(), env));
    },
    hide(paths) {
      newlyHidden = new Set([...(newlyHidden ?? []), ...paths]);
    },
    workspace(executionId, host = {}) {
      if (!/^[\w-]+$/.test(executionId)) throw new KeywardError("internal", "An execution id is not a plain name.");
      const root = resolve(workRoot, executionId);
      return openWorkspace({
        settings,
        network,
        root,
        reserve: (call) => budget.reserve(executionId, call),
        reserveFirstChunk: (call) => budget.reserveFirstChunk(executionId, call),
        holding: (call) => budget.inputs.holdingOf(executionId, call),
        async openSandbox() {
          const { openSandbox } = await import("../sandbox/open.js");
          const shared = { settings, env, support: await support(), guard: network, expectsPlaceholders };
          return openSandbox({ ...shared, host, root });
        },
        directories: async () => (await import("../sandbox/open.js")).codeDirectories(root, host, await support()),
      });
    },
  };
}
