import { LRUCache } from "lru-cache";
import type { Identity } from "../../core/caller.js";
import { KeywardError } from "../../core/errors.js";
import { type JsonObject, parseJson, stringifyJson } from "../../core/json.js";
import { readEvents } from "../../store/engine/events.js";
import type { ExecutionRow } from "../../store/engine/executions.js";
import { readFailures, readLogs } from "../../store/engine/logs.js";
import { readSteps } from "../../store/engine/steps.js";
import { WorkflowsTable } from "../../store/engine/workflows.js";
import { type Event, type StepStatus, WORKLOAD } from "../machine/protocol.js";
import { authorsOf } from "../task/authors.js";
import type { Definition } from "../task/definition.js";
import { endOf } from "../task/ending.js";
import { Execution } from "../task/execution.js";
import { fileReport, openOutput } from "../task/files/list.js";
import type { Runtime } from "../task/runtime.js";
import { workloadOf } from "../task/scope.js";
import type { ExecutionSummary, Executions, StepResult } from "./engine-types.js";
import { eventOf, shown } from "./events.js";
import { timelineOf } from "./timeline.js";

const USUAL_PAGE = 50;
const STEPS_PER_QUERY = 64;
const MOST_NAMED_STEPS = 30;
const REMEMBERED_CHARACTERS = 8_000_000;

export async function rowOf(runtime: Runtime, id: string): Promise<ExecutionRow> {
  const row = await runtime.executions.find(id);
  if (row) return row;
  throw new KeywardError("not_found", `There is no execution ${id}.`, "See the ids with `keyward executions list`.");
}

/** Refuses an unfinished execution of the other driver, which this one can neither drive, cancel nor wait for. */
export async function rowUnder(runtime: Runtime, id: string, driver: "local" | "temporal"): Promise<ExecutionRow> {
  // In this order, an execution that ends in between is seen to have ended.
  const onTemporal = (await new WorkflowsTable(runtime.database).find(id)) !== undefined;
  const row = await rowOf(runtime, id);
  if (row.status !== "RUNNING" || onTemporal === (driver === "temporal")) return row;
  throw new KeywardError(
    "conflict",
    `Execution ${id} runs ${onTemporal ? "on Temporal" : "under the local driver"}.`,
    `Use a configuration ${onTemporal ? "with" : "without"} \`engine.temporal\`.`,
  );
}

/** Reads the store alone, so it gives the same under every driver and in every process. */
export function executionsIn(runtime: Runtime): Executions {
  const definitions = new LRUCache<string, Definition>({ maxSize: REMEMBERED_CHARACTERS });
  const open = async (id: string): Promise<{ row: ExecutionRow; execution: Execution }> => ({
    row: await rowOf(runtime, id),
    execution: await Execution.open(runtime, id, definitions),
  });
  return {
    async list({ starter, limit = USUAL_PAGE, offset = 0, ...filter }) {
      const query = { ...filter, starter: starter && stringifyJson(starter), limit, offset };
      return (await runtime.executions.list(query)).map(summaryOf);
    },
    count: ({ starter, ...filter }) =>
      runtime.executions.count({ ...filter, starter: starter && stringifyJson(starter) }),
    async get(id) {
      const { row, execution } = await open(id);
      const workload = (await shown(execution, WORKLOAD, true)) as JsonObject;
      const { playbook, inherited } = execution.definition;
      return {
        ...summaryOf(row),
        playbook,
        workload,
        host: inherited.host,
        usesFixtures: inherited.fixtures !== undefined,
      };
    },
    async progress(id, options = { data: true }) {
      const { row, execution } = await open(id);
      const { error } = row.status === "RUNNING" ? {} : await endOf(execution);
      return {
        execution_id: id,
        status: row.status,
        ...(error && { error }),
        steps: await stepsOf(execution, options.data),
        ...(row.status !== "RUNNING" && (await fileReport(execution, row.status === "COMPLETED"))),
      };
    },
    async events(id, { sinceEventId, eventType, limit, offset = 0 }) {
      const { execution } = await open(id);
      const after = Math.min(Math.trunc(Number(sinceEventId)) || 0, Number.MAX_SAFE_INTEGER);
      const found = await readEvents(execution.rows, { after: Math.max(0, after), type: eventType, limit, offset });
      const events = [];
      for (const event of found.events as Event[]) events.push(await eventOf(execution, event));
      return { events, total: found.total };
    },
    async logs(id, query = {}) {
      const { row, execution } = await open(id);
      const names = execution.definition.playbook.steps.map(({ name }) => name);
      if (query.step !== undefined && !names.includes(query.step)) {
        const hint = `Its steps are ${names.slice(0, MOST_NAMED_STEPS).join(", ")}.`;
        throw new KeywardError("not_found", `Execution ${id} has no step \`${query.step}\`.`, hint);
      }
      return { status: row.status, ...(await readLogs(execution.rows, query)) };
    },
    failures: async (id, step, limit) => readFailures((await open(id)).execution.rows, step, limit),
    output: async (id, name) => openOutput((await open(id)).execution, name),
    timeline: async (id) => timelineOf((await open(id)).execution.rows),
    async keychainContext(id, region) {
      if (!(await runtime.executions.has(id))) return undefined;
      const { execution } = await open(id);
      const { playbook, inherited } = execution.definition;
      return {
        entries: playbook.keychain,
        workload: await workloadOf(execution),
        starter: inherited.starter,
        team: inherited.team,
        authors: await authorsOf(execution, region),
      };
    },
  };
}

async function stepsOf(execution: Execution, withData: boolean): Promise<Record<string, StepResult>> {
  const steps: [string, StepResult][] = [];
  const stored = await readSteps(execution.rows);
  for (const [index, step] of stored.entries()) {
    if (withData && index % STEPS_PER_QUERY === 0) {
      await execution.values.preload(stored.slice(index, index + STEPS_PER_QUERY).flatMap(({ result = [] }) => result));
    }
    const { status, result, error, items } = step as StepStatus;
    const data = withData && result !== undefined ? await shown(execution, result, true) : undefined;
    const hasData = data !== undefined && (data !== null || !error);
    const trouble = error && (status === "running" ? { waiting: error.message } : { error });
    steps.push([step.name, { status, ...(hasData && { data }), ...trouble, ...(items && { items }) }]);
  }
  return Object.fromEntries(steps);
}

function summaryOf(row: ExecutionRow): ExecutionSummary {
  const { id, parent_id, starter, ...same } = row;
  return {
    execution_id: id,
    ...same,
    parent_execution_id: parent_id,
    starter: parseJson(starter) as unknown as Identity,
  };
}
