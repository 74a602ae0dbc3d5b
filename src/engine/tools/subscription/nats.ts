import { type JsMsg, jetstream } from "@nats-io/jetstream";
import { type NatsConnection, errors } from "@nats-io/transport-node";
import * as z from "zod";
import { configError } from "../errors.js";
import { parseFields } from "../fields.js";
import { withNats } from "../nats/connection.js";
import { assetName } from "../nats/fields.js";
import { natsLogin } from "../nats/login.js";
import { fromHeaders } from "../nats/streams.js";
import { byteBudget } from "../payload.js";
import { counted } from "../reply-budget.js";
import type { ToolCall } from "../tool.js";
import type { Delivery, MessageSource, Acknowledgement } from "./source.js";

/** The library asks the server for no shorter wait. */
const SHORTEST_WAIT_MS = 1_000;
const CONFIRM_WITHIN_MS = 5_000;
/** The server drops a connection that is not read, so a backlog is pulled about this much at a time. */
const BYTES_PER_PULL = 2 ** 20;

const schema = z.object({ stream: assetName, consumer: assetName });

/** A durable pull consumer of JetStream. A message's id for settling is the subject that its answer goes to. */
export function natsSource(call: ToolCall): MessageSource {
  const { stream, consumer } = parseFields(schema, call.fields);
  const login = natsLogin(call);
  const isOwn = (id: string): boolean =>
    /^\$JS\.ACK\.[^\s\p{Cc}*>]+$/u.test(id) && id.includes(`.${stream}.${consumer}.`);

  return {
    receive: ({ batch, waitMs, reservation }, signal) =>
      withNats(call, login, signal, async (connection) => {
        const client = jetstream(connection);
        const info = await (await client.jetstreamManager(false)).consumers.info(stream, consumer);
        if (info.config.deliver_subject !== undefined) {
          throw configError(`The consumer ${consumer} pushes its messages.`, "Name a durable pull consumer.");
        }
        const puller = client.consumers.getConsumerFromInfo(info);
        const spend = byteBudget(call, "The batch");
        // A message whose deadline passes while the batch fills is delivered again, and counts once.
        const deliveries = new Map<number, Delivery>();
        // The server refuses a pull that asks for more messages, or a longer wait, than the consumer allows.
        const { max_batch: maxBatch, max_expires: maxWaitNanos } = info.config;
        const expires = Math.max(Math.min(waitMs, Math.floor((maxWaitNanos || Infinity) / 1e6)), SHORTEST_WAIT_MS);
        const until = performance.now() + expires;
        let largest = 0;
        for (let left = batch; left > 0;) {
          const isBacklog = batch - left < info.num_pending;
          if (!isBacklog && performance.now() >= until + reservation.waitedMs) break;
          const fitting = largest === 0 ? 1 : Math.ceil(BYTES_PER_PULL / largest);
          const wanted = Math.min(left, maxBatch || Infinity, isBacklog ? fitting : Infinity);
          const messages = await puller.fetch({ max_messages: wanted, expires });
          let bytes = 0;
          for await (const message of messages) {
            spend(message.data.length);
            bytes += message.data.length;
            largest = Math.max(largest, message.data.length + 1);
            deliveries.set(message.seq, deliveryOf(message));
          }
          await counted(reservation, bytes, signal);
          left = messages.getProcessed() === wanted ? left - wanted : 0;
        }
        return [...deliveries.values()];
      }),

    settle: (ids, acknowledgement, signal) =>
      withNats(call, login, signal, async (connection) => {
        const settleOne = async (id: string, index: number): Promise<string[]> =>
          isOwn(id) && (await answer(connection, id, acknowledgement))
            ? []
            : [`ack_ids[${index}] is not a message of ${consumer}.`];
        return (await Promise.all(ids.map(settleOne))).flat();
      }),
  };
}

function deliveryOf(message: JsMsg): Delivery {
  const { streamSequence, deliverySequence, deliveryCount, pending } = message.info;
  return {
    id: String(streamSequence),
    payload: message.data,
    attributes: fromHeaders(message.headers),
    metadata: {
      subject: message.subject,
      stream_seq: streamSequence,
      consumer_seq: deliverySequence,
      delivered: deliveryCount,
      pending,
    },
    ackId: (message as JsMsg & { reply: string }).reply,
  };
}

/** Sent as a request, so that the server confirms it. False when no consumer listens there. */
async function answer(
  connection: NatsConnection,
  id: string,
  { operation, delayMs }: Acknowledgement,
): Promise<boolean> {
  const nack = delayMs ? `-NAK {"delay":${delayMs}000000}` : "-NAK";
  try {
    await connection.request(id, { ack: "+ACK", term: "+TERM", nack }[operation], { timeout: CONFIRM_WITHIN_MS });
    return true;
  } catch (error) {
    if (error instanceof errors.RequestError && error.isNoResponders()) return false;
    throw error;
  }
}
