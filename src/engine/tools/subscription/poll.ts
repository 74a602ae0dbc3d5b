import * as z from "zod";
import type { Json, JsonObject } from "../../../core/json.js";
import { toolError } from "../errors.js";
import { parseFields, positiveInteger } from "../fields.js";
import { decodePayload } from "../payload.js";
import type { Reading } from "../reading.js";
import type { ToolCall } from "../tool.js";
import type { MessageSource } from "./source.js";

export const MAX_BATCH = 1_000;
const MAX_WAIT_MS = 5_000;
const ACKNOWLEDGE_WITHIN_MS = 10_000;

const schema = z.object({ batch: positiveInteger.default(100), timeout_ms: positiveInteger.default(1_000) });

export type Message = Record<"id" | "ack_id", string> &
  Record<"headers" | "attributes" | "metadata", JsonObject> & { data: Json };

/** Receives one batch. With `acknowledge`, the queue is told only once the journal holds the call's result. */
export async function poll(
  call: ToolCall,
  source: MessageSource,
  acknowledge: boolean,
  { signal, reservation }: Reading,
): Promise<Message[]> {
  const { batch, timeout_ms: waitMs } = parseFields(schema, call.fields);
  const wanted = { batch: Math.min(batch, MAX_BATCH), waitMs: Math.min(waitMs, MAX_WAIT_MS), reservation };
  const messages = (await source.receive(wanted, signal)).map(({ id, payload, attributes, metadata, ackId }) => ({
    id,
    data: decodePayload(payload),
    headers: Object.fromEntries(Object.entries(attributes).map(([name, value]) => [name.toLowerCase(), value])),
    attributes,
    metadata,
    ack_id: ackId,
  }));
  const ackIds = messages.map((message) => message.ack_id);
  if (acknowledge && ackIds.length > 0) {
    call.afterJournal(async () => {
      const [first] = await source.settle(ackIds, { operation: "ack" }, AbortSignal.timeout(ACKNOWLEDGE_WITHIN_MS));
      if (first !== undefined) throw toolError("unknown", "NOT_ACKNOWLEDGED", first);
    });
  }
  return messages;
}
