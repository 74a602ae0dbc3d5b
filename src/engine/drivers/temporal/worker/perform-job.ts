import { Context } from "@temporalio/activity";
import { readReply, saveReply } from "../../../../store/engine/replies.js";
import type { CommandReply } from "../../../machine/protocol.js";
import { type Performed, perform } from "../../../task/perform.js";
import { WrongRegion } from "../../../task/placement.js";
import { keyOf } from "../../../task/run-tool.js";
import { UNWANTED } from "../../../tools/deadline.js";
import type { MarkTurns } from "../../crash-mark.js";
import type { TaskJob, TaskJobResult } from "../protocol.js";
import { performAgain } from "./repeats.js";
import type { WorkerSession } from "./session.js";

/** A call that ends within this time has its earlier events stored with its result, in one commit. */
const EVENTS_WAIT_MS = 100;

/** The worker that runs a job. */
export interface WorkerHost extends MarkTurns {
  /** Only this process polls it. */
  readonly ownQueue: string;
  leaving: boolean;
}

/** Runs a tool at most once for each reply that gets stored, however often Temporal sends the job. */
export async function performJob(session: WorkerSession, job: TaskJob, host: WorkerHost): Promise<TaskJobResult> {
  const { id } = job.command;
  const { cancellationSignal, info } = Context.current();
  const controller = new AbortController();
  const abort = (): void => {
    const isUnwanted = (cancellationSignal.reason as Error).message === "CANCELLED";
    controller.abort(isUnwanted ? UNWANTED : undefined);
  };
  cancellationSignal.throwIfAborted();
  cancellationSignal.addEventListener("abort", abort);

  // An attempt that Temporal has given up on may still be about to store its reply.
  const earlier = session.attempts.get(id)?.finished;
  const isRepeat = job.repeated === true || info.attempt > 1;
  const finished = Promise.allSettled([earlier]).then(() => attempt(session, job, host, isRepeat, controller.signal));
  session.attempts.set(id, { controller, finished });
  try {
    return await finished;
  } catch (error) {
    cancellationSignal.throwIfAborted();
    // The execution has ended, and the next heartbeat would have said so.
    if (error === UNWANTED) return { type: "left" };
    if (!(error instanceof WrongRegion) && !host.leaving) throw error;
    await session.commit();
    return error instanceof WrongRegion ? { type: "elsewhere", regions: error.regions } : { type: "left" };
  } finally {
    if (session.attempts.get(id)?.finished === finished) session.attempts.delete(id);
  }
}

/** Each worker counts only the secrets that are new to it, so any at all must make the others read them again. */
export function withSecretsNoted({ execution }: WorkerSession, reply: CommandReply): CommandReply {
  return { ...reply, secretsFound: execution.secrets.isEmpty ? undefined : 1 };
}

async function attempt(
  session: WorkerSession,
  job: TaskJob,
  host: WorkerHost,
  isRepeat: boolean,
  signal: AbortSignal,
): Promise<TaskJobResult> {
  const { command, batches } = job;
  session.record(batches);
  if (host.leaving || batches.some(({ events }) => events.some(({ stepStatus }) => stepStatus))) await session.commit();
  if (host.leaving) return { type: "left" };

  const stored = isRepeat
    ? ((await readReply(session.execution.rows, command.id)) as CommandReply | undefined)
    : undefined;
  if (stored) await session.commit();
  const { execution } = session;
  const once = (): Promise<Performed> => perform(execution, command, job.names, signal);
  const work = isRepeat ? (): Promise<Performed> => performAgain(execution, command, host, once) : once;
  const reply = stored ?? (await runAndStore(session, job, work));
  const followUpAt = session.followUps.has(command.id) ? host.ownQueue : undefined;
  return { type: "done", reply, followUpAt, leaving: host.leaving };
}

async function runAndStore(
  session: WorkerSession,
  job: TaskJob,
  work: () => Promise<Performed>,
): Promise<CommandReply> {
  const { execution, placementHints, followUps } = session;
  const { command, batches } = job;
  const key = keyOf(execution.id, command.id);
  // Should it fail, so does the commit of the result.
  const saveEvents = (): void => void session.commit().catch(() => undefined);
  const slow = batches.length > 0 ? setTimeout(saveEvents, EVENTS_WAIT_MS) : undefined;
  placementHints.set(key, job);
  const performed = await work().finally(() => {
    clearTimeout(slow);
    placementHints.delete(key);
  });
  const reply = withSecretsNoted(session, performed.reply);
  await session.commit(saveReply(execution.rows, command.id, reply));
  if (performed.afterJournal.length > 0) followUps.set(command.id, performed.afterJournal);
  return reply;
}
