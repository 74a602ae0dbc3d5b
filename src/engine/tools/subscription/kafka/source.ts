import * as z from "zod";
import { mapValues } from "../../../../core/json.js";
import { parseFields, text } from "../../fields.js";
import { byteBudget } from "../../payload.js";
import type { ToolCall } from "../../tool.js";
import type { Delivery, MessageSource } from "../source.js";
import { withCluster } from "./cluster.js";
import { type KafkaRecord, fetchRound } from "./fetch.js";
import { kafkaLogin } from "./login.js";
import { type Positions, advance, commitPositions, readPositions } from "./offsets.js";

/** A round ends with its slowest broker, so one that has nothing may not wait long. */
const LONGEST_ROUND_MS = 200;

const schema = z.object({
  topic: text.pipe(z.string().regex(/^[\w.-]{1,249}$/, "may hold only letters, digits, `.`, `-` and `_`")),
  group: text.pipe(z.string().min(1).max(255)),
});

/**
 * A topic, read from a group's offsets without joining the group. So a poll costs no rebalance,
 * and its messages can be acknowledged after its connections are gone.
 */
export function kafkaSource(call: ToolCall): MessageSource {
  const reader = parseFields(schema, call.fields);
  const login = kafkaLogin(call);

  return {
    receive: ({ batch, waitMs }, signal) =>
      withCluster(call, login, signal, async (cluster) => {
        const positions = await readPositions(cluster, reader);
        const until = Date.now() + waitMs;
        const spend = byteBudget(call, "The batch");
        const deliveries: Delivery[] = [];
        do {
          const round = await fetchRound(cluster, reader.topic, positions, Math.min(waitMs, LONGEST_ROUND_MS));
          if (round.length === 0 && deliveries.length > 0) break;
          for (const record of round.slice(0, batch - deliveries.length)) {
            spend(record.value?.length ?? 0);
            deliveries.push(deliveryOf(reader.topic, record));
          }
        } while (deliveries.length < batch && Date.now() < until);
        return deliveries;
      }),

    settle: (ids, { operation }, signal) =>
      withCluster(call, login, signal, async (cluster) => {
        const positions = await readPositions(cluster, reader);
        const moved: Positions = new Map();
        const errors = ids.flatMap((id, index) => {
          const [, topic, digits, offset = ""] = /^([\w.-]+):(\d+):(\d{1,18})$/.exec(id) ?? [];
          const partition = Number(digits);
          if (topic !== reader.topic || !positions.has(partition))
            return `ack_ids[${index}] is not a message of ${reader.topic}.`;
          const next = BigInt(offset) + 1n;
          if (advance(positions, partition, next)) moved.set(partition, next);
          return [];
        });
        // Kafka delivers again whatever is not committed, so a `nack` has nothing to say.
        if (operation !== "nack" && moved.size > 0) await commitPositions(cluster, reader, moved);
        return errors;
      }),
  };
}

function deliveryOf(topic: string, { partition, offset, key, value, headers = {}, timestamp }: KafkaRecord): Delivery {
  const id = `${topic}:${partition}:${offset}`;
  return {
    id,
    payload: value ?? Buffer.from("null"),
    attributes: mapValues(headers, (values) => [values ?? []].flat().join(", ")),
    metadata: { topic, partition, offset: Number(offset), key: key?.toString() ?? null, timestamp: Number(timestamp) },
    ackId: id,
  };
}
