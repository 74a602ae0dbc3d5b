import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { PeriodicJob } from "../core/periodic.js";
import { removeDeadTemporaries } from "../core/processes.js";
import { removeTree } from "../engine/tools/open-workspace.js";
import type { Database } from "../store/database.js";
import { ExecutionsTable } from "../store/engine/executions.js";

const EVERY_MS = 60_000;
/** `data` may be a directory that holds other things too. */
const EXECUTION_ID = /^\d{12,19}$/;
/** The process that ended an execution removes its directory itself. */
const ENDED_FOR_MS = 60_000;
/** An execution that the store does not know was pruned, unless another store shares `data`. */
const UNKNOWN_FOR_MS = 7 * 86_400_000;

/** Removes the unencrypted files that a dead process left on this machine, once no execution can resume with them. */
export function leftoversJob(database: Database, workRoot: string): PeriodicJob {
  const executions = new ExecutionsTable(database);

  async function isLeftOver(id: string): Promise<boolean> {
    const directory = await stat(join(workRoot, id)).catch(() => undefined);
    if (!directory) return false;
    const row = await executions.find(id);
    if (!row) return directory.mtimeMs < Date.now() - UNKNOWN_FOR_MS;
    return row.completed_at !== null && Date.parse(row.completed_at) < Date.now() - ENDED_FOR_MS;
  }

  return {
    name: "remove the files of dead processes",
    everyMs: EVERY_MS,
    async run() {
      await removeDeadTemporaries();
      for (const id of await readdir(workRoot).catch(() => [])) {
        if (EXECUTION_ID.test(id) && (await isLeftOver(id))) await removeTree(join(workRoot, id));
      }
    },
  };
}
