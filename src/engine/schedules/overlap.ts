import { setTimeout as sleep } from "node:timers/promises";
import { newId } from "../../core/ids.js";
import type { ExecutionRow, ExecutionsTable } from "../../store/engine/executions.js";
import type { ScheduleRow, SchedulesTable } from "../../store/engine/schedules.js";

const POLL_MS = 250;
/** Long enough for a server's next try at a time that is pending. */
const YIELD_MS = 10_000;
/** A backfill that has not started its run this long after its claim has died. */
const CLAIM_MS = 30_000;

export interface TurnOptions {
  readonly signal?: AbortSignal;
  /** Is told once of each run that it waits for. */
  readonly waiting?: (executionId: string) => void;
}

/** Keeps the runs of a schedule with `overlap: skip` apart, whether a server or a backfill starts them. */
export class Overlap {
  constructor(
    private readonly table: SchedulesTable,
    private readonly executions: ExecutionsTable,
  ) {}

  /** The execution, or its latest retry. */
  async latest(id: string | null): Promise<ExecutionRow | undefined> {
    const first = id === null ? undefined : await this.executions.find(id);
    return first && this.executions.latestRetry(first);
  }

  /** The id of the last scheduled run, if it is going on. */
  async scheduledRun({ last_execution: id }: ScheduleRow): Promise<string | undefined> {
    const last = await this.latest(id);
    return last?.status === "RUNNING" ? last.id : undefined;
  }

  /** The id of a scheduled or backfilled run that is going on, or about to. */
  async anyRun(row: ScheduleRow): Promise<string | undefined> {
    const { backfill_execution: id, backfill_claimed_at: claimedAt } = row;
    const backfilled = await this.latest(id);
    if (backfilled?.status === "RUNNING") return backfilled.id;
    if (id !== null && !backfilled && Math.abs(Date.now() - (claimedAt ?? 0)) < CLAIM_MS) return id;
    return this.scheduledRun(row);
  }

  /** Waits until no run is going on, and then calls `start` with the id that the backfill's run must have. */
  async inTurn<T>(name: string, { signal, waiting }: TurnOptions, start: (id: string) => Promise<T>): Promise<T> {
    let awaited: string | undefined;
    let freeSince = performance.now();
    for (let pauseMs = 0; ; pauseMs = POLL_MS) {
      await sleep(pauseMs, undefined, { signal });
      const row = await this.table.findOrCreate(name);
      const running = await this.anyRun(row);
      if (running !== undefined) {
        if (running !== awaited) waiting?.(running);
        [awaited, freeSince] = [running, performance.now()];
        continue;
      }
      // The schedule's own time goes first, or a long backfill would hold it up until the next replaced it.
      if (row.pending_execution !== null && performance.now() - freeSince < YIELD_MS) continue;
      const id = newId();
      const claimed = await this.table.update(row, { backfill_execution: id, backfill_claimed_at: Date.now() });
      if (!claimed) continue;
      return start(id).catch(async (error: unknown) => {
        await this.table.update(claimed, { backfill_claimed_at: null });
        throw error;
      });
    }
  }
}
