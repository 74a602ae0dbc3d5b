import { resolve } from "node:path";
import { KeywardError } from "../../core/errors.js";
import { type Log, silentLog } from "../../core/log.js";
import { Network } from "../../core/network/index.js";
import type { Environment } from "../../core/settings.js";
import { createNetworkGuard } from "../../egress/guard.js";
import { type Shortfall, warningOrRefusal, statusOf } from "../sandbox/fallback.js";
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
  /** Is told once when code runs with less isolation than was asked for. */
  readonly log?: Log;
}

export interface Toolbox {
  readonly kinds: ReadonlyMap<string, Tool>;
  readonly budget: ReplyBudget;
  /** A new workspace, which the caller closes. It finds the files of an earlier one of the same execution. */
  workspace(executionId: string, host?: HostAccess): Workspace;
  /** From now on code is refused, rather than run without a sandbox or network that the operator left on. */
  requireIsolation(): void;
  /** Rejects with `invalid_config` when the sandbox is `required` and does not work here. */
  sandboxStatus(): Promise<SandboxStatus>;
  /** Adds to `hidden`, for the sandboxes that are opened from now on. */
  hide(paths: readonly string[]): void;
}

export function createToolbox(options: ToolboxOptions): Toolbox {
  const { settings, env, hidden, workRoot, extraTools = [], log = silentLog } = options;
  const network = createNetworkGuard(settings.network, new Network(env));
  const budget = new ReplyBudget(settings.tool_limits.buffered_bytes);
  const hiddenSince = new Set<string>();
  let isRequired = settings.sandbox === "required";
  let { expectsPlaceholders = false } = options;
  let hasWarned = false;
  let detected: Promise<SandboxSupport> | undefined;
  const support = (): Promise<SandboxSupport> =>
    (detected ??= import("../sandbox/support.js").then(({ detectSandboxSupport }) =>
      detectSandboxSupport(settings, env, [...hidden, resolve(workRoot)]),
    ));

  async function supportNow(): Promise<SandboxSupport> {
    const known = await support();
    return { ...known, hidden: [...known.hidden, ...hiddenSince] };
  }

  function checkShortfall(shortfall: Shortfall): void {
    const warning = warningOrRefusal(shortfall, isRequired);
    if (warning && !hasWarned) log.warn({ hint: warning.hint }, `${warning.message} ${warning.hint}`);
    hasWarned ||= warning !== undefined;
  }

  return {
    kinds: new Map([...builtInKinds({ settings, env }), ...extraTools].map((tool) => [tool.kind, tool])),
    budget,
    requireIsolation() {
      isRequired = true;
      // A server's configuration can gain destinations while code runs.
      expectsPlaceholders = true;
    },
    async sandboxStatus() {
      const { findShortfall } = await import("../sandbox/support.js");
      return statusOf(await findShortfall(await support(), env), isRequired);
    },
    hide: (paths) => paths.forEach((path) => hiddenSince.add(path)),
    workspace(executionId, host = {}) {
      if (!/^[\w-]+$/.test(executionId)) throw new KeywardError("internal", "An execution id is not a plain name.");
      const root = resolve(workRoot, executionId);
      return openWorkspace({
        settings,
        network,
        root,
        reserve: (call) => budget.reserve(executionId, call),
        async openSandbox() {
          const { openSandbox } = await import("../sandbox/open.js");
          return openSandbox({
            settings,
            env,
            host,
            root,
            support: await supportNow(),
            guard: network,
            expectsPlaceholders,
            checkShortfall,
          });
        },
        directories: async () => (await import("../sandbox/open.js")).codeDirectories(root, host, await supportNow()),
      });
    },
  };
}
