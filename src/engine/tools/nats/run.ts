import { jetstream } from "@nats-io/jetstream";
import * as z from "zod";
import type { JsonObject } from "../../../core/json.js";
import type { Outcome } from "../../machine/outcome.js";
import { choose } from "../choices.js";
import { flag, parseFields, timeoutFields, timeoutOf } from "../fields.js";
import { type Reading, whileReading } from "../reading.js";
import { natsSource } from "../subscription/nats.js";
import { poll } from "../subscription/poll.js";
import type { ToolCall } from "../tool.js";
import { withNats } from "./connection.js";
import { OPERATIONS } from "./fields.js";
import { kvOperations } from "./kv.js";
import { natsLogin } from "./login.js";
import { objectOperations } from "./objects.js";
import { streamOperations } from "./streams.js";

const DEFAULT_TIMEOUT_MS = 30_000;

const operations = { ...kvOperations, ...objectOperations, ...streamOperations };

export async function runNats(call: ToolCall): Promise<Outcome> {
  const name = choose(call.fields, "operation", OPERATIONS);
  const ms = timeoutOf(parseFields(z.object(timeoutFields), call.fields), DEFAULT_TIMEOUT_MS);
  const result = await whileReading(call, { ms, what: `NATS's \`${name}\`` }, (reading) => {
    if (name === "js_consume") return consume(call, reading);
    const work = operations[name](call.fields);
    return withNats(call, natsLogin(call), reading.signal, (connection) =>
      work({ ...reading, call, connection, jetstream: jetstream(connection, { timeout: ms }) }),
    );
  });
  return { status: "success", data: { status: "success", ...result } };
}

/** A subscription's poll, in the shape that this kind gives it. */
async function consume(call: ToolCall, reading: Reading): Promise<JsonObject> {
  const { ack } = parseFields(z.object({ ack: flag.default(true) }), call.fields);
  const polled = await poll(call, natsSource(call), ack, reading);
  const messages = polled.map(({ metadata, data, headers }) => ({ ...metadata, data, headers }));
  const { stream = null, consumer = null } = call.fields;
  return { stream, consumer, messages, count: messages.length, acked: ack && messages.length > 0 };
}
