import * as z from "zod";
import { type JsonObject, parseJson, stringifyJson } from "../../../core/json.js";
import { soleCredential } from "../credentials.js";
import { ToolError } from "../errors.js";
import { parseFields } from "../fields.js";
import { googleApi, googleFailure } from "../gcs/google-api.js";
import { type ToolHttpResponse, sendRequest } from "../http/request.js";
import { badReply, factsOf } from "../http/response.js";
import type { ToolCall } from "../tool.js";
import type { Delivery, MessageSource } from "./source.js";

const ENDPOINT = "https://pubsub.googleapis.com";
const LONGEST_DEADLINE_S = 600;
/** A pull can take seconds although messages are waiting, and one that is abandoned may have leased them. */
const PULL_GRACE_MS = 4_000;

const schema = z.object({
  subscription: z
    .string()
    .regex(
      /^projects\/\w[\w.:-]*\/subscriptions\/[A-Za-z][\w.~+%-]*$/,
      "must be projects/<project>/subscriptions/<name>",
    ),
  endpoint: z.string().optional(),
});

const received = z.object({
  ackId: z.string(),
  deliveryAttempt: z.number().optional(),
  message: z.object({
    messageId: z.string(),
    data: z.string().default(""),
    attributes: z.record(z.string(), z.string()).default({}),
    publishTime: z.string().optional(),
    orderingKey: z.string().optional(),
  }),
});

const pulled = z.object({ receivedMessages: z.array(received).default([]) });

/** A pull subscription of Google Pub/Sub, over REST. */
export function pubsubSource(call: ToolCall): MessageSource {
  const { subscription, endpoint } = parseFields(schema, call.fields);
  const { base, headers } = googleApi(soleCredential(call)?.[1], endpoint, ENDPOINT);

  async function post(verb: string, body: JsonObject, signal: AbortSignal): Promise<ToolHttpResponse> {
    const response = await sendRequest(
      { ...call, signal },
      {
        url: `${base}/v1/${subscription.replace(/[%+]/g, encodeURIComponent)}:${verb}`,
        method: "POST",
        headers: { ...headers, "content-type": "application/json" },
        body: stringifyJson(body),
        followRedirects: false,
      },
    );
    const failed = googleFailure(response);
    if (failed) throw new ToolError(failed, null, factsOf(response));
    return response;
  }

  return {
    async receive({ batch, waitMs }, signal) {
      const waiting = AbortSignal.timeout(waitMs + PULL_GRACE_MS);
      const reply = await post("pull", { maxMessages: batch }, AbortSignal.any([signal, waiting])).catch(
        (error: unknown) => {
          if (error !== waiting.reason) throw error;
          // The service holds a pull open while it has nothing. Asking once more tells that from a service that is down.
          return post("pull", { maxMessages: batch, returnImmediately: true }, signal);
        },
      );
      const { data } = pulled.safeParse(parseJson(reply.body.toString()));
      if (data) return data.receivedMessages.map(deliveryOf);
      throw badReply(reply, "one of Pub/Sub's", "Check that `endpoint` is its REST API.");
    },

    async settle(ids, { operation, delayMs = 0 }, signal) {
      const ackIds = [...ids];
      const ackDeadlineSeconds = Math.min(Math.ceil(delayMs / 1_000), LONGEST_DEADLINE_S);
      if (operation === "nack") await post("modifyAckDeadline", { ackIds, ackDeadlineSeconds }, signal);
      else await post("acknowledge", { ackIds }, signal);
      return [];
    },
  };
}

function deliveryOf({ ackId, deliveryAttempt, message }: z.output<typeof received>): Delivery {
  const { messageId, data, attributes, publishTime = null, orderingKey = null } = message;
  const metadata = { messageId, publishTime, orderingKey, deliveryAttempt: deliveryAttempt ?? null };
  return { id: messageId, payload: Buffer.from(data, "base64"), attributes, metadata, ackId };
}
