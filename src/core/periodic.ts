/** Work that a room needs done in the background. `app/scheduler.ts` runs it. */
export interface BackgroundJob {
  /** A verb phrase, such as `prune old audit records`. It names the job's lease and its failures. */
  readonly name: string;
  /** Only one process of a store runs it at a time. */
  readonly leased?: boolean;
  /** Asked before each run, so that a leased job with nothing to do writes nothing. */
  isDue?(): Promise<boolean>;
  run(): Promise<unknown>;
}

export interface PeriodicJob extends BackgroundJob {
  readonly everyMs: number;
}
