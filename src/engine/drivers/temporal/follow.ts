import { setTimeout as sleep } from "node:timers/promises";
import { ignoring } from "../../../core/errors.js";
import { readEvents } from "../../../store/engine/events.js";
import { readLogs } from "../../../store/engine/logs.js";
import type { Event } from "../../machine/protocol.js";
import { Execution } from "../../task/execution.js";
import type { Runtime } from "../../task/runtime.js";
import type { Subscribers } from "../events.js";
import { rowOf } from "../executions.js";

const FIRST_POLL_MS = 10;
const SLOWEST_POLL_MS = 200;
const UNTAKEN_AFTER_MS = 5_000;

/** Resolves once the store holds the execution's end. Workers write its events, and subscribers here get them. */
export async function follow(
  runtime: Runtime,
  subscribers: Subscribers,
  id: string,
  signal: AbortSignal,
): Promise<void> {
  let execution: Execution | undefined;
  let published = 0;
  let logged = 0;
  let warnAt = Date.now() + UNTAKEN_AFTER_MS;

  async function hasEnded(): Promise<boolean> {
    const { status, event_count: count } = await rowOf(runtime, id);
    if (count === 0 && Date.now() > warnAt) {
      warnAt = Infinity;
      runtime.log.warn({ execution_id: id }, "No worker has taken the execution yet. It waits for `keyward worker`.");
    }
    if (subscribers.isEmpty) return status !== "RUNNING";
    execution ??= await Execution.open(runtime, id);
    for (let more = true; more;) {
      const page = await readLogs(execution.rows, { after: logged });
      for (const { step, stream, text } of page.entries) {
        if (stream === "stdout" || stream === "stderr") subscribers.output(id, step, stream, Buffer.from(text));
      }
      ({ next: logged, more } = page);
    }
    if (count > published) {
      const { events } = await readEvents(execution.rows, { after: published, limit: Infinity, offset: 0 });
      await subscribers.publish(execution, events.reverse() as Event[]);
      published += events.length;
    }
    return status !== "RUNNING";
  }

  for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.25, SLOWEST_POLL_MS)) {
    signal.throwIfAborted();
    // The execution goes on during an outage of the store, so the wait does too.
    if (await hasEnded().catch(ignoring("store_unavailable"))) return;
    await sleep(pause);
  }
}
