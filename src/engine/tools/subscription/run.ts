import * as z from "zod";
import type { JsonObject } from "../../../core/json.js";
import type { Outcome } from "../../machine/outcome.js";
import { parseFields, timeoutFields, timeoutOf } from "../fields.js";
import { type Reading, whileReading } from "../reading.js";
import type { ToolCall } from "../tool.js";
import { MAX_BATCH, poll } from "./poll.js";
import type { MessageSource, Acknowledgement } from "./source.js";

const DEFAULT_TIMEOUT_MS = 30_000;

const pollSchema = z.object({
  ack: z.preprocess(
    (mode) => (mode === true ? "on_success" : mode === false ? "manual" : mode),
    z.enum(["on_success", "auto", "manual", "defer", "none"]).default("on_success"),
  ),
});

const settleSchema = z.object({
  ack_ids: z.preprocess((ids) => (typeof ids === "string" ? [ids] : ids), z.array(z.string()).max(MAX_BATCH)),
  nack_delay_ms: z.coerce.number().pipe(z.int().min(0)).optional(),
});

export async function runSubscription(
  call: ToolCall,
  name: string,
  operation: "poll" | Acknowledgement["operation"],
  source: MessageSource,
): Promise<Outcome> {
  const ms = timeoutOf(parseFields(z.object(timeoutFields), call.fields), DEFAULT_TIMEOUT_MS);
  const result = await whileReading(call, { ms, what: `The \`${operation}\`` }, (reading) =>
    operation === "poll" ? drain(call, source, reading) : settle(call, source, operation, reading.signal),
  );
  return { status: "success", data: { status: "success", source: name, operation, ...result } };
}

async function drain(call: ToolCall, source: MessageSource, reading: Reading): Promise<JsonObject> {
  const { ack: mode } = parseFields(pollSchema, call.fields);
  const isAutomatic = mode === "on_success" || mode === "auto";
  const isLeftToPlaybook = mode === "manual" || mode === "defer";
  const messages = await poll(call, source, isAutomatic, reading);
  return {
    count: messages.length,
    messages: isLeftToPlaybook ? messages : messages.map((message) => ({ ...message, ack_id: null })),
    acked: isAutomatic && messages.length > 0,
    ack_mode: mode,
    ack_ids: isLeftToPlaybook ? messages.map((message) => message.ack_id) : [],
  };
}

/** This need not wait for the journal, which already holds the poll that gave these ids. */
async function settle(
  call: ToolCall,
  source: MessageSource,
  operation: Acknowledgement["operation"],
  signal: AbortSignal,
): Promise<JsonObject> {
  const { ack_ids: ids, nack_delay_ms: delayMs } = parseFields(settleSchema, call.fields);
  const errors = ids.length === 0 ? [] : await source.settle(ids, { operation, delayMs }, signal);
  return {
    status: errors.length === 0 ? "success" : "partial",
    requested: ids.length,
    disposed: ids.length - errors.length,
    errors,
  };
}
