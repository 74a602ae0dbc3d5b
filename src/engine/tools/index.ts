import { resolve } from "node:path";
import { KeywardError } from "../../core/errors.js";
import type { Environment } from "../../core/settings.js";
import { createNetworkGuard } from "../../egress/guard.js";
import type { SandboxSupport } from "../sandbox/open.js";
import type { HostAccess, SandboxStatus } from "../sandbox/types.js";
import { builtInKinds } from "./kinds.js";
import { openWorkspace } from "./open-workspace.js";
import type { ToolSettings } from "./settings.js";
import type { Tool } from "./tool.js";
import type { Workspace } from "./workspace.js";

export interface ToolboxOptions {
  readonly settings: ToolSettings;
  /** keyward's own environment, of which children get only a documented few variables. */
  readonly env: Environment;
  /** keyward's own files and directories: configuration, data, keys, token files and host modules. */
  readonly hidden: readonly string[];
  /** Holds a directory for each unfinished execution. It must last as long as they can be resumed. */
  readonly workRoot: string;
  /** Further kinds. One with the name of a built-in kind replaces it. */
  readonly extraTools?: readonly Tool[];
}

export interface Toolbox {
  readonly kinds: ReadonlyMap<string, Tool>;
  /** A new workspace, which the caller closes. It finds the files of an earlier one of the same execution. */
  workspace(executionId: string, host?: HostAccess): Workspace;
  /** Rejects with `invalid_config` when the sandbox is `required` and does not work here. */
  sandboxStatus(): Promise<SandboxStatus>;
  /** Adds to `hidden`, for the sandboxes that are opened from now on. */
  hide(paths: readonly string[]): void;
}

export function createToolbox({ settings, env, hidden, workRoot, extraTools = [] }: ToolboxOptions): Toolbox {
  const network = createNetworkGuard(settings.network);
  const hiddenSince = new Set<string>();
  let detected: Promise<SandboxSupport> | undefined;
  const support = (): Promise<SandboxSupport> =>
    (detected ??= import("../sandbox/open.js").then(({ detectSandboxSupport }) =>
      detectSandboxSupport(settings.sandbox, env, [...hidden, resolve(workRoot)]),
    ));

  return {
    kinds: new Map([...builtInKinds({ settings, env }), ...extraTools].map((tool) => [tool.kind, tool])),
    sandboxStatus: async () => (await support()).status,
    hide: (paths) => paths.forEach((path) => hiddenSince.add(path)),
    workspace(executionId, host = {}) {
      if (!/^[\w-]+$/.test(executionId)) throw new KeywardError("internal", "An execution id is not a plain name.");
      const root = resolve(workRoot, executionId);
      return openWorkspace({
        settings,
        network,
        root,
        async openSandbox() {
          const { openSandbox } = await import("../sandbox/open.js");
          const known = await support();
          const current = { ...known, hidden: [...known.hidden, ...hiddenSince] };
          return openSandbox({ settings, env, host, root, support: current });
        },
      });
    },
  };
}
