import { isDeepStrictEqual } from "node:util";
import { type Caller, type Identity, type Role, hasRole } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import { type JsonObject, own } from "../core/json.js";
import type { Engine, ExecutionDetail } from "../engine/drivers/engine-types.js";
import type { ResolveRequest } from "../keychain/resolver-types.js";
import type { Services } from "./services.js";

/** An execution that the caller started, or any for a caller with the `overseer` role. Others' look absent. */
export async function findExecution(
  engine: Engine,
  caller: Caller,
  id: string,
  overseer: Role,
): Promise<ExecutionDetail> {
  const execution = await engine.executions.get(id).catch(ignoreNotFound);
  if (execution && (hasRole(caller, overseer) || isStarter(caller, execution.starter))) return execution;
  throw new KeywardError(
    "not_found",
    "This client has no execution with that id.",
    "GET /api/executions lists its own.",
  );
}

/**
 * Adds the entries, workload and starter of the execution that a request names. An id that is not known here
 * belongs to another engine, such as a NoETL server, and only goes into the audit record.
 */
export async function withinExecution({ engine, clients }: Services, request: ResolveRequest): Promise<ResolveRequest> {
  if (request.executionId === undefined) return request;
  const execution = await engine.executions.keychainContext(request.executionId);
  if (!execution) return request;
  const scoped = { ...request, entries: execution.entries, workload: { ...request.workload, ...execution.workload } };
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

function isStarter({ identity }: Caller, starter: Identity): boolean {
  return isDeepStrictEqual(identity, starter);
}

function ignoreNotFound(error: unknown): undefined {
  if (error instanceof KeywardError && error.code === "not_found") return undefined;
  throw error;
}
