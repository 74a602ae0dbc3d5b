import type { Caller, Identity } from "../../core/caller.js";
import type { Log } from "../../core/log.js";
import type { Environment } from "../../core/settings.js";
import type { Resolver } from "../../keychain/resolver-types.js";
import type { DataKeys } from "../../store/data-key.js";
import type { Database } from "../../store/database.js";
import type { CatalogTable } from "../../store/engine/catalog.js";
import type { ExecutionsTable } from "../../store/engine/executions.js";
import type { PlaybookHost } from "../playbook/index.js";
import type { Playbook } from "../playbook/model.js";
import type { Toolbox } from "../tools/index.js";
import type { CallTool } from "./call-types.js";
import type { ValueCaches } from "./value-caches.js";

export interface RuntimeSettings {
  readonly errors: "strict" | "lenient";
  readonly max_step_runs: number;
  readonly max_task_runs: number;
  readonly max_loop_items: number;
  readonly max_in_flight: number;
  readonly max_result_bytes: number;
  readonly max_output_bytes: number;
  readonly max_child_depth: number;
  /** The names of the variables that every playbook may read. */
  readonly env: readonly string[];
}

/** What a process needs in order to carry out commands, under any driver. */
export interface Runtime {
  readonly database: Database;
  readonly dataKeys: DataKeys;
  readonly catalog: CatalogTable;
  readonly executions: ExecutionsTable;
  readonly toolbox: Toolbox;
  readonly valueCaches: ValueCaches;
  readonly callTool: CallTool;
  readonly resolver: Resolver;
  readonly region: string | undefined;
  readonly isCluster: boolean;
  readonly settings: RuntimeSettings;
  readonly env: Environment;
  readonly log: Log;
  readonly rewritePlaybook?: ((playbook: Playbook) => Playbook) | undefined;
  playbookHost(): PlaybookHost;
  /** With current grants, in the region of this process. Throws `forbidden` for a client that is gone. */
  callerOf(identity: Identity): Caller;
  /** As the configuration describes the identity, in its own region. */
  findCaller(identity: Identity): Caller | undefined;
  /** Masked output of a tool's child process. */
  output(executionId: string, step: string, stream: "stdout" | "stderr", chunk: Buffer): void;
}
