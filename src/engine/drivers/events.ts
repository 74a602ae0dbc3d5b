import { asKeywardError, ignoring } from "../../core/errors.js";
import type { Json, JsonObject } from "../../core/json.js";
import type { Log } from "../../core/log.js";
import type { Event, Ref, Refs } from "../machine/protocol.js";
import type { Execution } from "../task/execution.js";
import { isLarge, pointerTo } from "../task/result-refs.js";
import type { EventSink, ExecutionEvent } from "./engine-types.js";

/** An event with the masked views of its values filled in. */
export async function eventOf(execution: Execution, event: Event): Promise<ExecutionEvent> {
  const { id, at, type, status, step, error, refs, values, note } = event;
  const context: JsonObject = {
    ...event.context,
    ...(note !== undefined && ((await shown(execution, note)) as JsonObject)),
    ...(refs && (await allShown(execution, refs))),
    ...(values && { values: await allShown(execution, values) }),
    ...(error && { error: error as unknown as Json }),
  };
  return {
    execution_id: execution.id,
    event_id: String(id),
    event_type: type,
    node_name: step ?? null,
    status,
    created_at: new Date(at).toISOString(),
    result: { status, context },
    error: error?.message ?? null,
  };
}

/** The masked view of a value, or a pointer to one that is too large to put together. */
export async function shown({ id, values }: Execution, ref: Ref, whole: boolean = false): Promise<Json> {
  const value = await values.get(ref).catch(ignoring("too_large"));
  return value && (whole || !isLarge(value)) ? value.shown : pointerTo(id, ref);
}

async function allShown(execution: Execution, refs: Refs): Promise<JsonObject> {
  const entries = Object.entries(refs).map(async ([key, ref]) => [key, await shown(execution, ref)] as const);
  return Object.fromEntries(await Promise.all(entries));
}

/** The sinks that follow this process's executions. One that throws does not disturb them. */
export class Subscribers {
  readonly #sinks = new Set<EventSink>();

  constructor(private readonly log: Log) {}

  get isEmpty(): boolean {
    return this.#sinks.size === 0;
  }

  add(sink: EventSink): () => void {
    this.#sinks.add(sink);
    return () => this.#sinks.delete(sink);
  }

  async publish(execution: Execution, events: readonly Event[]): Promise<void> {
    if (this.isEmpty) return;
    for (const stored of events) {
      const event = await eventOf(execution, stored);
      this.#tell((sink) => sink.event(event));
    }
  }

  output(executionId: string, step: string, stream: "stdout" | "stderr", chunk: Buffer): void {
    this.#tell((sink) => sink.output?.(executionId, step, stream, chunk));
  }

  #tell(send: (sink: EventSink) => void): void {
    for (const sink of this.#sinks) {
      try {
        send(sink);
      } catch (error) {
        this.log.warn({ code: asKeywardError(error).code }, "An event sink threw an error.");
      }
    }
  }
}
