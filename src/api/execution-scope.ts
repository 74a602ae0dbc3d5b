import { isDeepStrictEqual } from "node:util";
import { type Caller, type Identity, type Role, oversees } from "../core/caller.js";
import { KeywardError, ignoring } from "../core/errors.js";
import { type JsonObject, own } from "../core/json.js";
import type { Engine, ExecutionDetail, ExecutionFilter, ExecutionSummary } from "../engine/drivers/engine-types.js";
import type { ResolveRequest } from "../keychain/resolver-types.js";
import type { Services } from "./services.js";

/** An execution of the caller or its team, or any for a caller with the `overseer` role. Others' look absent. */
export async function findExecution(
  engine: Engine,
  caller: Caller,
  id: string,
  overseer: Role,
): Promise<ExecutionDetail> {
  const execution = await engine.executions.get(id).catch(ignoring("not_found"));
  if (execution && (oversees(caller, overseer) || isOwn(caller, execution))) return execution;
  throw new KeywardError(
    "not_found",
    "This client has no execution with that id.",
    "GET /api/executions lists its own.",
  );
}

/** The part of a filter that keeps a list to the executions that `findExecution` would show the caller. */
export function visibleTo(caller: Caller): Pick<ExecutionFilter, "starter" | "team"> {
  return oversees(caller, "audit") ? {} : { starter: caller.identity, team: caller.team };
}

/**
 * Adds the entries, authors, workload and starter of the execution that a request names. An id that is not known here
 * belongs to another engine, such as a NoETL server, and only goes into the audit record.
 */
export async function withinExecution({ engine, clients }: Services, request: ResolveRequest): Promise<ResolveRequest> {
  if (request.executionId === undefined) return request;
  const execution = await engine.executions.keychainContext(request.executionId, request.caller.region);
  if (!execution || isOtherTeam(request.caller, execution.team)) return request;
  const { entries, authors } = execution;
  const scoped = { ...request, entries, authors, workload: { ...request.workload, ...execution.workload } };
  if (isStarter(request.caller, execution.starter)) return scoped;
  // A starter that is no longer configured has no grants, and the resolver records that refusal like any other.
  return { ...scoped, starter: clients.callerOf(execution.starter) ?? { ...request.caller, allow: [] } };
}

/** Pinned values go into the workload, where they replace the playbook's defaults. */
export function withPins(payload: JsonObject, { name, workload: pins }: Caller): JsonObject {
  for (const [key, pinned] of Object.entries(pins)) {
    const given = own(payload, key);
    if (given === undefined || isDeepStrictEqual(given, pinned)) continue;
    throw new KeywardError("forbidden", `\`${key}\` is pinned to another value for \`${name}\`.`, "Leave it out.");
  }
  return { ...payload, ...pins };
}

/** A team's execution stays the team's when its starter leaves. */
function isOwn(caller: Caller, { starter, team }: ExecutionSummary): boolean {
  return team === null ? isStarter(caller, starter) : team === caller.team;
}

function isOtherTeam(caller: Caller, team: string | undefined): boolean {
  return caller.team !== undefined && team !== undefined && caller.team !== team;
}

function isStarter({ identity }: Caller, starter: Identity): boolean {
  return isDeepStrictEqual(identity, starter);
}
