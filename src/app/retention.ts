import { isoTime } from "../audit/times.js";
import type { PeriodicJob } from "../core/periodic.js";
import { counted } from "../core/text.js";
import { type ExecutionPruneRequest, hasPrunable, pruneExecutions } from "../store/engine/prune.js";
import type { Keyward } from "./keyward.js";

const CHECK_EVERY_MS = 600_000;

/** Deletes ended executions, with any work directory that a crash left on this machine. Gives their number. */
export function prune(
  { store, toolbox }: Pick<Keyward, "store" | "toolbox">,
  request: ExecutionPruneRequest,
): Promise<number> {
  return pruneExecutions(store, request, (id) => toolbox.workspace(id).close({ finished: true }));
}

/** Applies `engine.retention`, now and periodically. The function returned stops that, within one commit. */
export function keepPruning(keyward: Keyward): () => Promise<void> {
  const { scheduler, store, log } = keyward;
  const { retention } = keyward.config.engine;
  if (retention === undefined) return () => Promise.resolve();
  const stopping = new AbortController();
  const { signal } = stopping;
  const cutOff = (): string => isoTime(Math.max(0, Date.now() - retention));
  const job: PeriodicJob = {
    name: "prune old executions",
    everyMs: CHECK_EVERY_MS,
    leased: true,
    isDue: () => hasPrunable(store.database, cutOff()),
    async run() {
      const before = cutOff();
      try {
        const count = await prune(keyward, { before, signal });
        log.info({ count, before }, `Pruned ${counted(count, "execution")}.`);
      } catch (error) {
        if (!signal.aborted) throw error;
      }
    },
  };
  scheduler.add(job);
  void scheduler.runNow(job);
  return () => {
    stopping.abort();
    return scheduler.remove(job);
  };
}
