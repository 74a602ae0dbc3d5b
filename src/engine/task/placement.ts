import { KeywardError } from "../../core/errors.js";
import type { Plan, ResolveRequest, Resolver } from "../../keychain/resolver-types.js";
import { commonRegions } from "../../residency/geography.js";
import type { Call, CallResult } from "./call-types.js";
import { type CallOptions, createCallTool } from "./call/index.js";

/** A cluster's store serves regions that no process knows all of, so no strict secret may rest in it. */
const CLUSTER_STORE = ["a cluster"];

/** What earlier workers found out about where a task may run. */
export interface PlacementHints {
  /** The regions that the strict entries met so far allow. */
  readonly within?: readonly string[];
  /** No worker came in time, so the resolver brokers or refuses here. */
  readonly stay?: boolean;
}

type Planned = Pick<Plan, "residency" | "allowedRegions" | "outcome">;

/** Interrupts a task before its tool has run, so that it is performed again in one of `regions`. */
export class WrongRegion extends KeywardError {
  constructor(readonly regions: readonly string[]) {
    super("overloaded", "The task belongs in another region.");
  }
}

/** The regions that a task with these entries must go to: undefined if it need not move, and none if it cannot. */
export function regionsFor(
  plans: readonly Planned[],
  here: string | undefined,
  within?: readonly string[],
): string[] | undefined {
  if (!plans.some((plan) => isAbroad(plan, here))) return undefined;
  const limits = plans.filter(({ residency }) => residency === "strict").map(({ allowedRegions }) => allowedRegions);
  return commonRegions([within, ...limits]) ?? [];
}

/**
 * Calls a tool on a cluster, or throws `Elsewhere`. Each entry is planned when the task asks for it, so names
 * that are known only at run time count, and those in a branch that a template does not take do not.
 */
export async function callInPlace(
  options: CallOptions,
  call: Call,
  { within, stay }: PlacementHints,
): Promise<CallResult> {
  const callWith = (resolver: Resolver): Promise<CallResult> =>
    createCallTool({ ...options, resolver, storeRegions: CLUSTER_STORE })(call);
  const { resolver } = options;
  if (stay) return callWith(resolver);

  const here = call.caller.region;
  const plans: Plan[] = [];
  async function resolveIfHere(request: ResolveRequest): Promise<unknown> {
    const plan = await resolver.plan(request);
    plans.push(plan);
    if (isAbroad(plan, here)) throw new WrongRegion(plan.allowedRegions);
    return resolver.resolve(request);
  }
  const result = await callWith({
    plan: (request) => resolver.plan(request),
    resolve: resolveIfHere as Resolver["resolve"],
    recordUse: (receipt, use) => resolver.recordUse(receipt, use),
    recordRefusedConnection: (refusal) => resolver.recordRefusedConnection(refusal),
  });
  const regions = regionsFor(plans, here, within);
  if (!regions) return result;
  if (regions.length === 0) return callWith(resolver);
  throw new WrongRegion(regions);
}

/** A refusal by grant is the same everywhere, so only residency moves a task. */
function isAbroad({ outcome, allowedRegions }: Planned, here: string | undefined): boolean {
  return (outcome === "denied" || outcome === "brokered") && !allowedRegions.includes(here ?? "");
}
