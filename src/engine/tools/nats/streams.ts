import { type MsgHdrs, headers as newHeaders } from "@nats-io/transport-node";
import * as z from "zod";
import type { JsonObject } from "../../../core/json.js";
import { configError, toolError } from "../errors.js";
import { asText, flag, jsonObject, positiveInteger } from "../fields.js";
import { byteBudget, decodePayload, plainJson } from "../payload.js";
import { assetName, subjectName } from "./fields.js";
import { operation, payload } from "./operation.js";

const message = z.object({
  subject: subjectName,
  data: payload.default(""),
  headers: jsonObject.default({}),
});

const stored = z.object({
  stream: assetName,
  seq: positiveInteger.optional(),
  subject: subjectName.optional(),
  last: flag.default(false),
});

export const streamOperations = {
  publish: operation(message, async ({ subject, data, headers }, { connection }) => {
    const statuses = connection.status();
    connection.publish(subject, data, { headers: toHeaders(headers) });
    await connection.flush();
    await connection.close();
    // The server reports a refusal on its own, before it answers the flush.
    for await (const status of statuses) if (status.type === "error") throw status.error;
    return { subject };
  }),

  js_publish: operation(message.extend({ stream: assetName.optional() }), async (fields, { call, jetstream }) => {
    // With the call's key as its id, a publish that is repeated after a crash is stored once.
    const headers = toHeaders({ "Nats-Msg-Id": call.idempotencyKey, ...fields.headers });
    const expect = { streamName: fields.stream };
    const { stream, seq, duplicate } = await jetstream.publish(fields.subject, fields.data, { headers, expect });
    return { stream, subject: fields.subject, seq, duplicate };
  }),

  js_get_msg: operation(stored, async ({ stream, seq, subject, last }, { call, jetstream }) => {
    if (seq === undefined && subject === undefined && !last) {
      throw configError("The tool names no message.", "Add `seq`, `last: true`, or `subject` for the last one on it.");
    }
    const { streams } = await jetstream.jetstreamManager(false);
    const found = await streams.getMessage(stream, seq === undefined ? { last_by_subj: subject ?? ">" } : { seq });
    if (!found)
      throw toolError(
        "not_found",
        "NOT_FOUND",
        `The stream ${stream} has no such message.`,
        "Check `seq` or `subject`.",
      );
    byteBudget(call, "The message")(found.data.length);
    const content = { data: decodePayload(found.data), headers: fromHeaders(found.header) };
    return { stream, subject: found.subject, seq: found.seq, ...content };
  }),

  js_stream_info: operation(z.object({ stream: assetName }), async ({ stream }, { jetstream }) => {
    const { config, state } = await (await jetstream.jetstreamManager(false)).streams.info(stream);
    return { stream, config: plainJson(config), state: plainJson(state) };
  }),
};

export function fromHeaders(headers: MsgHdrs | undefined): Record<string, string> {
  return Object.fromEntries([...(headers ?? [])].map(([name, values]) => [name, values.join(", ")]));
}

function toHeaders(values: JsonObject): MsgHdrs {
  const headers = newHeaders();
  for (const [name, value] of Object.entries(values)) if (value !== null) headers.set(name, asText(value));
  return headers;
}
