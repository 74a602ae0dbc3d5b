import { ApplicationFailure, CancelledFailure, Context } from "@temporalio/activity";
import { KeywardError, asKeywardError } from "../../../../core/errors.js";
import { mapValues } from "../../../../core/json.js";
import type { Log } from "../../../../core/log.js";
import { WorkflowsTable } from "../../../../store/engine/workflows.js";
import { keepFiles } from "../../../task/files/keep.js";
import type { Commit } from "../../../task/files/writer.js";
import { type Performed, perform } from "../../../task/perform.js";
import { UNWANTED } from "../../../tools/deadline.js";
import { abandonChild, expireChild, passOnCancel, startChild } from "../../children.js";
import type { Driver } from "../../driver.js";
import { type Activities, type ArgumentOf, type Packed, type ResultOf, pack, unpack } from "../protocol.js";
import { type WorkerHost, performJob, withSecretsNoted } from "./perform-job.js";
import { performAgain } from "./repeats.js";
import type { WorkerSession } from "./session.js";
import type { WorkerSessions } from "./sessions.js";

type Handlers = {
  readonly [Name in keyof Activities]: (session: WorkerSession, argument: ArgumentOf<Name>) => Promise<ResultOf<Name>>;
};

export interface ActivityDependencies {
  readonly sessions: WorkerSessions;
  readonly driver: Driver;
  readonly host: WorkerHost;
  readonly log: Log;
  readonly heartbeatMs: number;
}

/** The activities as Temporal calls them: with heartbeats, and with errors that hold nothing but keyward's words. */
export function activitiesFor(around: ActivityDependencies): object {
  const handlers = handlersFor(around) as Record<
    string,
    (session: WorkerSession, argument: unknown) => Promise<unknown>
  >;
  return mapValues(handlers, (handle, name) => async (payload: Packed<[string, unknown]>) => {
    const [id, argument] = unpack(payload);
    const context = Context.current();
    const beating = context.info.isLocal ? undefined : setInterval(() => context.heartbeat(), around.heartbeatMs);
    try {
      return pack(await handle(await around.sessions.of(id), argument));
    } catch (error) {
      if (error instanceof CancelledFailure) throw error;
      const { code, message } = asKeywardError(error);
      around.log.warn({ execution_id: id, activity: name, code }, `${message} Temporal will try again.`);
      throw Object.assign(ApplicationFailure.retryable(message, code), { stack: "" });
    } finally {
      clearInterval(beating);
    }
  });
}

function handlersFor({ sessions, driver, host }: ActivityDependencies): Handlers {
  return {
    perform: async (session, sent) => performJob(session, await session.names.restore(sent), host),
    async evaluate(session, sent) {
      const { command, names, batches, repeated } = await session.names.restore(sent);
      session.record(batches);
      const once = async (): Promise<Performed> => {
        const performed = await perform(session.execution, command, names, Context.current().cancellationSignal);
        await session.commit();
        return performed;
      };
      const { reply } = await (repeated ? performAgain(session.execution, command, host, once) : once());
      // A command that is failed for its crashes has stored nothing.
      await session.commit();
      return withSecretsNoted(session, reply);
    },
    async record(session, batches) {
      session.record(batches);
      await session.commit();
      return null;
    },
    async followUp({ execution, followUps }, commandId) {
      await execution.followUp(followUps.get(commandId) ?? []);
      followUps.delete(commandId);
      return null;
    },
    async keepFiles(session, request) {
      for (const { controller } of session.attempts.values()) controller.abort(UNWANTED);
      const commit: Commit = (statements) => session.commit(...statements);
      return (await keepFiles(session.execution, { ...request, commit })) ?? null;
    },
    async finish(session, { batches, end }) {
      const { id, runtime } = session.execution;
      await passOnCancel(driver, session.execution, end);
      session.record([...batches, { events: [], composites: [], end }]);
      await session.commit(new WorkflowsTable(runtime.database).remove(id));
      void sessions.close(id, true);
      return null;
    },
    findWorker() {
      if (host.leaving) throw new KeywardError("overloaded", "The worker is shutting down.");
      return Promise.resolve(host.ownQueue);
    },
    async startChild({ execution }, { child, secretsFound }) {
      await execution.catchUp(secretsFound);
      const error = await startChild(driver, execution, child);
      if (!error) await driver.resume(child.executionId);
      return error ?? null;
    },
    expireChild: async ({ execution }, child) => (await expireChild(driver, execution, child)) ?? null,
    cancelChild: (_, child) => abandonChild(driver, child).then(() => null),
  };
}
