import { existsSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { orUndefined } from "../../../core/errors.js";
import { newId } from "../../../core/ids.js";
import { toolError } from "../../tools/errors.js";
import type { ValueStore } from "../values.js";

const FILE = "directory-id";

/**
 * Once a work directory holds files, it gets an id that is stored with the task's result. A process on another machine
 * then knows that it lacks them, where it would otherwise go on in an empty directory and give a partial result.
 */
export class DirectoryId {
  #isStored = false;

  constructor(
    private readonly values: ValueStore,
    private readonly ref: string,
    private readonly root: string,
  ) {}

  /** Throws `WORK_DIRECTORY_LOST` if earlier tasks left files in another directory than this machine's. */
  async check(): Promise<void> {
    const stored = await this.values.find(this.ref);
    if (!stored) return;
    this.#isStored = stored.intact === this.#local();
    if (this.#isStored) return;
    throw toolError(
      "unknown",
      "WORK_DIRECTORY_LOST",
      "The work directory in which earlier tasks left files is gone.",
      "Run the playbook again. To outlive a machine, the files need a `data` directory that the next one has too.",
    );
  }

  /** After a task that may have written files. A name with a dot in front is a program's own, as this is `HOME` too. */
  noteFiles(): void {
    const work = join(this.root, "work");
    if (this.#isStored || !existsSync(work)) return;
    if (orUndefined(() => readdirSync(work))?.every((name) => name.startsWith("."))) return;
    const id = this.#local() ?? newId();
    writeFileSync(join(this.root, FILE), id, { mode: 0o600 });
    this.values.put(this.ref, id);
    this.#isStored = true;
  }

  #local(): string | undefined {
    return orUndefined(() => readFileSync(join(this.root, FILE), "utf8"));
  }
}
