import { randomUUID } from "node:crypto";
import { isAlive, processHost } from "../../../core/processes.js";
import type { LeaseHolder, ExecutionLease } from "../../../store/engine/leases.js";

export function newHolder(): LeaseHolder {
  return { holder: randomUUID(), host: processHost(), pid: process.pid };
}

/** Nobody drives the execution: its lease ran out or was given up, or its process is seen to be dead. */
export function isAbandoned(lease: ExecutionLease, self: LeaseHolder): boolean {
  return lease.expires_at <= Date.now() || (lease.host === self.host && !isAlive(lease.pid));
}
