import { readEvents } from "../../store/engine/events.js";
import type { End, Event } from "../machine/protocol.js";
import type { Execution } from "./execution.js";

/** How an execution that is over ended, which its last event says. */
export async function endOf({ rows }: Execution): Promise<End> {
  const [last] = (await readEvents(rows, { after: 0, limit: 1, offset: 0 })).events as Event[];
  return { status: last?.status as End["status"], error: last?.error };
}
