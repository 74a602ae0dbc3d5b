import { ExceptionIndex } from "./exceptions.js";
import type { TenantDirectory } from "./tenants.js";

/** The parts of the policy that change without a reload. The resolver reads them from memory on each request. */
export interface LivePolicy {
  readonly tenants: TenantDirectory;
  readonly exceptions: ExceptionIndex;
}

export const emptyLivePolicy: LivePolicy = { tenants: new Map(), exceptions: new ExceptionIndex([]) };
