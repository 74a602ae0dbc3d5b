import { setTimeout as sleep } from "node:timers/promises";
import { mapValues } from "../../core/json.js";
import type {
  EventSink,
  ExecutionEvent,
  ExecutionFilter,
  ExecutionLogs,
  ExecutionResult,
  ExecutionStatus,
  ExecutionSummary,
  LogQuery,
} from "../../engine/drivers/engine-types.js";
import { type ServerConnection, query } from "./connection.js";
import type { RunsTarget } from "./types.js";

const POLL_MS = 250;
const EVENTS_PER_POLL = 2_000;
const EXECUTIONS_PER_PAGE = 100;
/** An execution survives its server's restart, so the command that follows it should too. */
const OUTAGE_MS = 60_000;

interface EventPage {
  readonly status: ExecutionStatus;
  /** Newest first. */
  readonly events: ExecutionEvent[];
  readonly pagination: { readonly total_events: number };
}

export function remoteRuns(server: ServerConnection): RunsTarget {
  const sinks = new Set<EventSink>();
  const pathOf = (id: string): string => `/executions/${encodeURIComponent(id)}`;
  const eventPage = (id: string, page: object, retryForMs?: number): Promise<EventPage> =>
    server.read(`/api${pathOf(id)}/events${query(page)}`, { retryForMs });

  // A first page that fails is more likely a wrong address than a restart.
  const logs = (id: string, page: LogQuery = {}, isFollowing = Boolean(page.after)): Promise<ExecutionLogs> =>
    server.read(`/v1${pathOf(id)}/logs${query(page)}`, { retryForMs: isFollowing ? OUTAGE_MS : undefined });

  /** Passes on the output that is new, and gives the place to go on from. */
  async function publishOutput(id: string, after: number): Promise<number> {
    const { entries, next, more } = await logs(id, { after }, true);
    for (const { step, stream, text } of entries) {
      if (stream !== "stdout" && stream !== "stderr") continue;
      for (const sink of sinks) sink.output?.(id, step, stream, Buffer.from(text));
    }
    return more ? publishOutput(id, next) : next;
  }

  /** The events only show progress, so those beyond one page between two polls are skipped. */
  async function result(id: string): Promise<ExecutionResult> {
    let logged = 0;
    for (let last: string | undefined; ;) {
      const { status, events } = await eventPage(id, { since_event_id: last, page_size: EVENTS_PER_POLL }, OUTAGE_MS);
      logged = await publishOutput(id, logged);
      for (const event of events.toReversed()) for (const sink of sinks) sink.event(event);
      last = events[0]?.event_id ?? last;
      if (status !== "RUNNING") return server.read(`/v1${pathOf(id)}`, { retryForMs: OUTAGE_MS, verbatim: true });
      await sleep(POLL_MS, undefined, { signal: server.closed });
    }
  }

  async function list({ status, path, limit = EXECUTIONS_PER_PAGE }: ExecutionFilter): Promise<ExecutionSummary[]> {
    // By id, since an execution that starts meanwhile shifts the pages.
    const found = new Map<string, ExecutionSummary>();
    for (let offset = 0; found.size < limit; offset += EXECUTIONS_PER_PAGE) {
      const page = { status, path, offset, limit: EXECUTIONS_PER_PAGE };
      const executions = await server.read<ExecutionSummary[]>(`/api/executions${query(page)}`);
      for (const execution of executions) found.set(execution.execution_id, execution);
      if (executions.length < EXECUTIONS_PER_PAGE) break;
    }
    return [...found.values()].slice(0, limit);
  }

  return {
    isRemote: true,
    result,
    executions: {
      list,
      logs,
      progress: (id) => server.read(`/v1${pathOf(id)}`, { verbatim: true }),
      output: (id, name) =>
        Promise.resolve({ content: server.bytes(`/v1${pathOf(id)}/outputs/${encodeURIComponent(name)}`) }),
      async events(id, { limit }) {
        const { events, pagination } = await eventPage(id, { page_size: limit });
        return { events, total: pagination.total_events };
      },
    },
    async start({ playbook, payload, secrets = {}, lenient }) {
      const body = {
        playbook: "content" in playbook ? playbook.content : undefined,
        payload,
        secrets: mapValues(secrets, (secret) => secret.reveal().toString("base64")),
        lenient,
      };
      return (await server.send<{ execution_id: string }>("/v1/executions", { body })).execution_id;
    },
    async retry({ id, playbook, restart }) {
      const body = { playbook: playbook?.content, restart };
      return (await server.send<{ execution_id: string }>(`/v1${pathOf(id)}/retry`, { body })).execution_id;
    },
    async cancel(id, reason) {
      const path = `/api${pathOf(id)}/cancel`;
      return (await server.send<{ cancelled_executions: string[] }>(path, { body: { reason } })).cancelled_executions;
    },
    subscribe(sink) {
      sinks.add(sink);
      return () => sinks.delete(sink);
    },
  };
}
