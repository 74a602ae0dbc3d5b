import { withDeadline } from "./deadline.js";
import type { Reservation } from "./reply-budget.js";
import type { ToolCall } from "./tool.js";

export interface Reading {
  readonly signal: AbortSignal;
  readonly reservation: Reservation;
}

/** Runs `work` under a deadline, and with a reservation for what it reads. */
export function whileReading<T>(
  { signal, workspace }: Pick<ToolCall, "signal" | "workspace">,
  deadline: { readonly ms: number; readonly what: string },
  work: (reading: Reading) => Promise<T>,
): Promise<T> {
  const reservation = workspace.reserve();
  const reading = withDeadline({ ...deadline, signal, reservation }, (within) => work({ signal: within, reservation }));
  return reading.finally(() => reservation.release());
}
