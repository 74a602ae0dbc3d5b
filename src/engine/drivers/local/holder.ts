import { randomUUID } from "node:crypto";
import { existsSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { systemCode } from "../../../core/errors.js";
import type { LeaseHolder, ExecutionLease } from "../../../store/engine/leases.js";

const PID_NAMESPACE = "/proc/self/ns/pid";

export function newHolder(): LeaseHolder {
  // Containers can share a host name and still not see one another's processes.
  const namespace = existsSync(PID_NAMESPACE) ? readlinkSync(PID_NAMESPACE) : "";
  return { holder: randomUUID(), host: `${hostname()} ${namespace}`, pid: process.pid };
}

/** Nobody drives the execution: its lease ran out or was given up, or its process is seen to be dead. */
export function isAbandoned(lease: ExecutionLease, self: LeaseHolder): boolean {
  return lease.expires_at <= Date.now() || (lease.host === self.host && !isAlive(lease.pid));
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return systemCode(error) !== "ESRCH";
  }
}
