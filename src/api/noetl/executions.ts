import * as z from "zod";
import type {
  ExecutionDetail,
  ExecutionResult,
  ExecutionSummary,
  StepResult,
} from "../../engine/drivers/engine-types.js";
import { findExecution, visibleTo } from "../execution-scope.js";
import { type Route, route } from "../route.js";
import { count, id, itemCounts, jsonObject, time } from "../shapes.js";

const MAX_LISTED = 100;
const MAX_EVENTS = 2_000;

const READERS = ["execute", "audit"] as const;

const status = z.enum(["RUNNING", "COMPLETED", "FAILED", "CANCELLED"]);

const summary = z.object({
  execution_id: z.string(),
  catalog_id: z.string().nullable(),
  parent_execution_id: z.string().nullable(),
  retry_of: z.string().nullable(),
  path: z.string(),
  status,
  started_at: time,
  completed_at: time.nullable(),
  event_count: z.int(),
});

const event = z.object({
  execution_id: z.string(),
  event_id: z.string(),
  event_type: z.string(),
  node_name: z.string().nullable(),
  status: z.string(),
  created_at: time,
  result: z.object({ status: z.string(), context: jsonObject }),
  error: z.string().nullable(),
});

/** Both the Rust server's fields and the ones that NoETL's command line reads. */
const statusReply = z.object({
  execution_id: z.string(),
  status,
  current_step: z.string().nullable(),
  is_cancelled: z.boolean(),
  progress: z.object({ total_steps: z.int(), completed_steps: z.int(), running_steps: z.int(), failed_steps: z.int() }),
  loops: z.record(z.string(), itemCounts).describe("By step, how far its loop is."),
  completed: z.boolean().describe("True for any final status."),
  failed: z.boolean(),
  completed_steps: z.array(z.string()),
  error: z.string().nullable(),
  start_time: time,
  end_time: time.nullable(),
});

const pagination = z.object({
  page: z.int(),
  page_size: z.int(),
  total_events: z.int(),
  total_pages: z.int(),
  has_next: z.boolean(),
  has_prev: z.boolean(),
});

export const executionRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/api/executions",
    summary: "List the caller's executions, or all for `audit`, newest first",
    roles: READERS,
    query: z.object({
      path: z.string().optional().describe("A part of the playbook's path."),
      status: z.string().toUpperCase().pipe(status).optional(),
      catalog_id: id.optional(),
      limit: count(1).default(50).describe(`At most ${MAX_LISTED} are given.`),
      offset: count(0).default(0),
    }),
    reply: z.array(summary),
    async handle({ caller, query: { catalog_id: catalogId, limit, ...filter } }, { services }) {
      const found = await services.engine.executions.list({
        ...filter,
        catalogId,
        ...visibleTo(caller),
        limit: Math.min(limit, MAX_LISTED),
      });
      return found.map(summarise);
    },
  }),
  route({
    method: "GET",
    path: "/api/executions/:id",
    summary: `Get an execution with its latest ${MAX_EVENTS} events, oldest first`,
    roles: READERS,
    reply: summary.extend({ workload: jsonObject.describe("Masked."), events: z.array(event) }),
    async handle({ caller, params }, { services: { engine } }) {
      const execution = await findExecution(engine, caller, params.id, "audit");
      const { events } = await engine.executions.events(params.id, { limit: MAX_EVENTS });
      return { ...summarise(execution), workload: execution.workload, events: events.toReversed() };
    },
  }),
  route({
    method: "GET",
    path: "/api/executions/:id/status",
    summary: "Get where an execution stands",
    roles: READERS,
    reply: statusReply,
    async handle({ caller, params }, { services: { engine } }) {
      const execution = await findExecution(engine, caller, params.id, "audit");
      return describeStatus(execution, await engine.executions.progress(params.id, { data: false }));
    },
  }),
  route({
    method: "GET",
    path: "/api/executions/:id/events",
    summary: "Page through an execution's events, newest first",
    roles: READERS,
    query: z.object({
      page: count(1).default(1),
      page_size: count(1).default(100).describe(`At most ${MAX_EVENTS} are given.`),
      since_event_id: count(0).transform(String).optional(),
      event_type: z.string().optional(),
    }),
    reply: summary
      .pick({ execution_id: true, path: true, status: true })
      .extend({ events: z.array(event), pagination }),
    async handle({ caller, params, query }, { services: { engine } }) {
      const { execution_id, path, status } = await findExecution(engine, caller, params.id, "audit");
      const { page, since_event_id: sinceEventId, event_type: eventType } = query;
      const limit = Math.min(query.page_size, MAX_EVENTS);
      const offset = Math.min((page - 1) * limit, Number.MAX_SAFE_INTEGER);
      const { events, total } = await engine.executions.events(execution_id, {
        sinceEventId,
        eventType,
        limit,
        offset,
      });
      return { execution_id, path, status, events, pagination: describePage(page, limit, total) };
    },
  }),
];

/** Named one by one, so that the starter's claims and the playbook stay out of a reply. */
function summarise(execution: ExecutionSummary): object {
  return Object.fromEntries(summary.keyof().options.map((key) => [key, execution[key]]));
}

function describeStatus(execution: ExecutionDetail, { steps, error }: ExecutionResult): z.input<typeof statusReply> {
  const stepsThatAre = (wanted: StepResult["status"]): string[] =>
    Object.keys(steps).filter((name) => steps[name]?.status === wanted);
  const [running, completed] = [stepsThatAre("running"), stepsThatAre("success")];
  return {
    execution_id: execution.execution_id,
    status: execution.status,
    current_step: running.at(-1) ?? null,
    is_cancelled: execution.status === "CANCELLED",
    progress: {
      total_steps: execution.playbook.steps.length,
      completed_steps: completed.length,
      running_steps: running.length,
      failed_steps: stepsThatAre("error").length,
    },
    loops: Object.fromEntries(Object.entries(steps).flatMap(([name, { items }]) => (items ? [[name, items]] : []))),
    completed: execution.status !== "RUNNING",
    failed: execution.status === "FAILED",
    completed_steps: completed,
    error: error?.message ?? null,
    start_time: execution.started_at,
    end_time: execution.completed_at,
  };
}

function describePage(page: number, size: number, total: number): z.input<typeof pagination> {
  const pages = Math.ceil(total / size);
  return { page, page_size: size, total_events: total, total_pages: pages, has_next: page < pages, has_prev: page > 1 };
}
