import { existsSync } from "node:fs";
import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readChunks } from "../../../store/engine/files.js";
import { ExecutionRows } from "../../../store/engine/rows.js";
import type { Task } from "../../playbook/model.js";
import type { Workspace } from "../../tools/workspace.js";
import type { CallHistory } from "../call-types.js";
import { fromStored } from "../known-secrets.js";
import type { Runtime } from "../runtime.js";
import type { KnownSecret } from "../secret-set.js";
import type { ValueStore } from "../values.js";
import { DirectoryId } from "./directory-id.js";
import { HandedSecrets } from "./handed-secrets.js";
import { type FileList, type StoredExecution, fileLists } from "./list.js";

/** Any other kind, a library user's included, may use the work directory. */
const KINDS_WITHOUT_FILES = new Set(
  "artifact gateway generate http nats noop playbook postgres rhai secrets snowflake subscription wasm".split(" "),
);
const OWNER_ACCESS = 0o700;

/** The execution that a work directory belongs to. */
interface Owner extends StoredExecution {
  readonly runtime: Runtime;
  readonly workspace: Workspace;
  readonly values: ValueStore;
  readonly isReopened: boolean;
  readonly callHistory: CallHistory;
  readonly workDirectory: WorkDirectory;
}

/** A `script`, or an upload under `files`, may be a file that an earlier task wrote. */
export function usesFiles({ kind, fields }: Task): boolean {
  return !KINDS_WITHOUT_FILES.has(kind) || fields.script !== undefined || fields.files !== undefined;
}

/** An execution's work directory on this machine. A retry's starts as the attempt before it left its own. */
export class WorkDirectory {
  readonly handedSecrets: HandedSecrets;
  readonly id: DirectoryId;
  /** Those of the parents whose outputs may include this execution's files. */
  #parentsSecrets: HandedSecrets[] = [];
  #preparing: Promise<void> | undefined;

  constructor(
    private readonly execution: Owner,
    private readonly open: (id: string) => Promise<Owner>,
  ) {
    this.handedSecrets = new HandedSecrets(execution.rows, execution.workspace.root);
    const ref = `work directory ${execution.definition.id} ${execution.runtime.region ?? ""}`;
    this.id = new DirectoryId(execution.values, ref, execution.workspace.root);
  }

  /** False when there is certainly nothing to keep at the end, and no loss to report. */
  get mayHaveFiles(): boolean {
    const { workspace, definition, isReopened } = this.execution;
    return existsSync(workspace.root) || definition.retry !== undefined || isReopened;
  }

  /** To be awaited before each task that uses files. */
  prepare(): Promise<void> {
    return (this.#preparing ??= this.id
      .check()
      .then(() => this.#restore())
      .then(() => this.#recallHandedSecrets())
      .then(() => this.#findParents())
      .catch((error: unknown) => {
        this.#preparing = undefined;
        throw error;
      }));
  }

  noteHandedToCode(secrets: readonly KnownSecret[]): void {
    for (const handed of [this.handedSecrets, ...this.#parentsSecrets]) handed.note(secrets);
  }

  /** When the first attempt that wrote files started. */
  async firstStart(): Promise<string> {
    const earlier = await this.#earlier();
    return earlier?.list.since ?? this.execution.definition.recordedAt;
  }

  /** A step may print a file in which code left one before a resume, or in an earlier attempt. */
  async #recallHandedSecrets(): Promise<void> {
    const { callHistory } = this.execution;
    callHistory.handedToCode = [...callHistory.handedToCode, ...(await this.handedSecrets.read()).toReversed()];
  }

  /** Under `keyward run`, a child's steps start in the same directory as its parent's. */
  async #findParents(): Promise<void> {
    const found: HandedSecrets[] = [];
    let { definition } = this.execution;
    if (definition.inherited.host?.directory === undefined) return;
    // A detached child may outlive a parent that has been pruned.
    while (
      definition.depth > 0 &&
      definition.parentId &&
      (await this.execution.runtime.executions.has(definition.parentId))
    ) {
      const parent = await this.open(definition.parentId);
      ({ definition } = parent);
      if (definition.playbook.outputs) found.push(parent.workDirectory.handedSecrets);
    }
    this.#parentsSecrets = found;
  }

  async #restore(): Promise<void> {
    const { workspace, definition } = this.execution;
    const work = join(workspace.root, "work");
    const earlier = !definition.retry || existsSync(work) ? undefined : await this.#earlier();
    if (!earlier) return;
    this.handedSecrets.note(earlier.list.secrets.map(fromStored));
    // It gets its name only when it is whole, so that a crash leaves no part of it in use.
    const partial = join(workspace.root, "restoring");
    await rm(partial, { recursive: true, force: true });
    await mkdir(partial, { recursive: true, mode: OWNER_ACCESS });
    for (const { name, mode, content } of earlier.list.work) {
      if (content) await writeFile(join(partial, name), readChunks(earlier.rows, content), { mode });
      else await mkdir(join(partial, name), { mode: mode | OWNER_ACCESS });
    }
    await rename(partial, work);
  }

  /** The latest attempt before this one that kept files in this region. */
  async #earlier(): Promise<{ rows: ExecutionRows; list: FileList } | undefined> {
    const { runtime, definition } = this.execution;
    for (const id of definition.retry?.earlier.toReversed() ?? []) {
      if (!(await runtime.executions.has(id))) continue;
      const rows = await ExecutionRows.open(runtime.database, runtime.dataKeys, id);
      const list = (await fileLists(rows)).get(runtime.region ?? "");
      if (list) return { rows, list };
    }
    return undefined;
  }
}
