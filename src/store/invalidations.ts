import type { PeriodicJob } from "../core/periodic.js";
import { increment } from "./counters.js";
import type { Database, Statement } from "./database.js";

const POLL_MS = 200;
const KEPT = 1000;

/** The cached values to drop. With nothing given, all of them. */
export interface Invalidation {
  /** Those that this entry or stored credential has read. */
  readonly name?: string | undefined;
  /** In place of `name`, for the values that have a reference. */
  readonly refs?: readonly string[] | undefined;
  /** Only those that are this client's alone. */
  readonly client?: string | undefined;
  /** Exactly the leases with these ids. */
  readonly leases?: readonly string[];
  /** A broker has dropped values. None is cached here, so this only wakes the watches. */
  readonly atBroker?: true;
}

type Listener = (invalidation: Invalidation) => void;

export function invalidation({ name, ...narrowed }: Invalidation): Statement[] {
  const latest = "FROM counters WHERE counters.name = 'invalidations'";
  return [
    increment("invalidations"),
    {
      sql: `INSERT INTO invalidations (number, name, narrowed) SELECT value, ?, ? ${latest}`,
      params: [name ?? null, JSON.stringify(narrowed)],
    },
    { sql: `DELETE FROM invalidations WHERE number <= (SELECT value - ${KEPT} ${latest})` },
  ];
}

/**
 * Tells every process on a store, the sender included, to drop values from its cache. They are
 * rows and not notifications, so a process that lost its connection for a while misses none.
 */
export class Invalidations {
  constructor(private readonly database: Database) {}

  async publish(what: Invalidation): Promise<void> {
    await this.database.commit(invalidation(what));
  }

  /** Gives the job that calls the listener for each invalidation from now on. */
  async watch(listener: Listener): Promise<PeriodicJob> {
    const [row] = await this.database.query<{ last: number | null }>("SELECT max(number) AS last FROM invalidations");
    let seen = row?.last ?? 0;
    const run = async (): Promise<number> => (seen = await this.#deliver(seen, listener));
    return { name: "read the cache's invalidations", everyMs: POLL_MS, run };
  }

  async #deliver(seen: number, listener: Listener): Promise<number> {
    const rows = await this.database.query<{ number: number; name: string | null; narrowed: string | null }>(
      "SELECT number, name, narrowed FROM invalidations WHERE number > ? ORDER BY number",
      [seen],
    );
    const missedSome = rows[0] !== undefined && rows[0].number !== seen + 1;
    if (missedSome) listener({});
    else
      for (const { name, narrowed } of rows)
        listener({ name: name ?? undefined, ...(JSON.parse(narrowed ?? "{}") as Invalidation) });
    return rows.at(-1)?.number ?? seen;
  }
}
