import * as z from "zod";
import type { Json } from "../../../../core/json.js";
import { textOrBytes } from "../../bytes.js";
import { parseFields, text } from "../../fields.js";
import { byteBudget } from "../../payload.js";
import { counted } from "../../reply-budget.js";
import type { ToolCall } from "../../tool.js";
import type { Delivery, MessageSource } from "../source.js";
import { withCluster } from "./cluster.js";
import { kafkaLogin } from "./login.js";
import { TopicReader, advance } from "./reader.js";
import type { PlacedRecord } from "./records.js";
import type { Positions } from "./requests.js";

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
  const names = parseFields(schema, call.fields);
  const login = kafkaLogin(call);

  return {
    receive: ({ batch, waitMs, reservation }, signal) =>
      withCluster(call, login, signal, async (cluster) => {
        const reader = await TopicReader.open(cluster, names);
        const until = performance.now() + waitMs;
        const spend = byteBudget(call, "The batch");
        const deliveries: Delivery[] = [];
        for (;;) {
          const { records, moved } = await reader.fetch(Math.min(waitMs, LONGEST_ROUND_MS));
          for (const record of records.slice(0, batch - deliveries.length)) {
            spend(record.value?.length ?? 0);
            deliveries.push(deliveryOf(names.topic, record));
          }
          const fetched = records.reduce((sum, { value }) => sum + (value?.length ?? 0), 0);
          await counted(reservation, fetched, signal);
          const isLate = performance.now() >= until + reservation.waitedMs;
          // Offsets that hold no message are never committed, so each poll must get past them however long it takes.
          const isDone = deliveries.length === 0 ? isLate && !moved : isLate || !moved || deliveries.length === batch;
          if (isDone) return deliveries;
        }
      }),

    settle: (ids, { operation }, signal) =>
      withCluster(call, login, signal, async (cluster) => {
        const reader = await TopicReader.open(cluster, names);
        const { positions } = reader;
        const moved: Positions = new Map();
        const errors = ids.flatMap((id, index) => {
          const [, topic, digits, offset = ""] = /^([\w.-]+):(\d+):(\d{1,18})$/.exec(id) ?? [];
          const partition = Number(digits);
          if (topic !== names.topic || !positions.has(partition))
            return `ack_ids[${index}] is not a message of ${names.topic}.`;
          const next = BigInt(offset) + 1n;
          if (advance(positions, partition, next)) moved.set(partition, next);
          return [];
        });
        // Kafka delivers again whatever is not committed, so a `nack` sends nothing.
        if (operation !== "nack" && moved.size > 0) await reader.commit(moved);
        return errors;
      }),
  };
}

function deliveryOf(topic: string, { partition, offset, key, value, headers, timestamp }: PlacedRecord): Delivery {
  const id = `${topic}:${partition}:${offset}`;
  const attributes = new Map<string, Buffer>();
  for (const [name, bytes] of headers) {
    const earlier = attributes.get(String(name));
    const added = bytes ?? Buffer.of();
    attributes.set(String(name), earlier ? Buffer.concat([earlier, Buffer.from(", "), added]) : added);
  }
  return {
    id,
    payload: value ?? Buffer.from("null"),
    attributes: Object.fromEntries([...attributes].map(([name, bytes]): [string, Json] => [name, textOrBytes(bytes)])),
    metadata: { topic, partition, offset: Number(offset), key: key && textOrBytes(key), timestamp: Number(timestamp) },
    ackId: id,
  };
}
