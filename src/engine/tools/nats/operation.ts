import type { JetStreamClient } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import type * as z from "zod";
import type { JsonObject } from "../../../core/json.js";
import { bytesIn } from "../bytes.js";
import { anyJson, asText, parseFields } from "../fields.js";
import type { Reading } from "../reading.js";
import type { ToolCall } from "../tool.js";

export interface NatsSession extends Reading {
  readonly call: ToolCall;
  readonly connection: NatsConnection;
  readonly jetstream: JetStreamClient;
}

/** Checks its fields before anything is dialled, and gives the work. The result's `status` is `success` unless given. */
export type Operation = (fields: JsonObject) => (session: NatsSession) => Promise<JsonObject>;

export function operation<T>(
  schema: z.ZodType<T>,
  run: (fields: T, session: NatsSession) => Promise<JsonObject>,
): Operation {
  return (fields) => {
    const parsed = parseFields(schema, fields);
    return (session) => run(parsed, session);
  };
}

/** What a value is sent as: its bytes if it is `{base64, size}`, text as it is, and anything else as JSON. */
export const payload = anyJson.transform((value) => bytesIn(value) ?? asText(value));
