import { type JsonObject, own } from "../../../core/json.js";
import { checkChoice, choose } from "../choices.js";
import { TIMEOUT_FIELDS, asText, needsPackages, requirePackages } from "../fields.js";
import { NATS_PACKAGES } from "../nats/fields.js";
import type { Tool, ToolCall } from "../tool.js";
import type { MessageSource } from "./source.js";

const SOURCES = { nats: ["stream", "consumer"], kafka: ["topic", "group"], pubsub: ["subscription"] } as const;
const OPERATIONS = { poll: [], ack: ["ack_ids"], nack: ["ack_ids"], term: ["ack_ids"] } as const;
const PACKAGES = { nats: NATS_PACKAGES, kafka: ["@platformatic/kafka@1"], pubsub: [] };

const OPENERS: Readonly<Record<keyof typeof SOURCES, (call: ToolCall) => Promise<MessageSource>>> = {
  nats: async (call) => (await import("./nats.js")).natsSource(call),
  kafka: async (call) => (await import("./kafka/source.js")).kafkaSource(call),
  pubsub: async (call) => (await import("./pubsub.js")).pubsubSource(call),
};

/** Takes a bounded batch of messages from a queue, and acknowledges only what the journal holds. */
export const subscription: Tool = {
  kind: "subscription",
  fields: [
    ...["source", "operation", "batch", "timeout_ms", "ack", "ack_ids", "nack_delay_ms", ...TIMEOUT_FIELDS],
    ...["url", "user", "password", "token", "brokers", "endpoint", ...Object.values(SOURCES).flat()],
  ],
  takesTokens: true,
  check: (fields) => [
    ...checkChoice(fields, "source", SOURCES),
    ...checkChoice(withOperation(fields), "operation", OPERATIONS),
    ...needsPackages("This source", own<string[]>(PACKAGES, asText(fields.source ?? null)) ?? []),
  ],
  async run(call) {
    const name = choose(call.fields, "source", SOURCES);
    const operation = choose(withOperation(call.fields), "operation", OPERATIONS);
    requirePackages("This source", PACKAGES[name]);
    const { runSubscription } = await import("./run.js");
    return runSubscription(call, name, operation, await OPENERS[name](call));
  },
};

function withOperation(fields: JsonObject): JsonObject {
  return { ...fields, operation: fields.operation ?? "poll" };
}
