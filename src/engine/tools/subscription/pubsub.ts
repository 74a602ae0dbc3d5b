import * as z from "zod";
import { type JsonObject, parseJson, stringifyJson } from "../../../core/json.js";
import { soleCredential } from "../credentials.js";
import { ToolError } from "../errors.js";
import { parseFields } from "../fields.js";
import { googleApi, googleFailure } from "../gcs/google-api.js";
import { type ToolHttpRequest, type ToolHttpResponse, readResponse, sendRequest } from "../http/request.js";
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

  const requestOf = (verb: string, body: JsonObject): ToolHttpRequest => ({
    url: `${base}/v1/${subscription.replace(/[%+]/g, encodeURIComponent)}:${verb}`,
    method: "POST",
    headers: { ...headers, "content-type": "application/json" },
    body: stringifyJson(body),
    followRedirects: false,
  });

  return {
    async receive({ batch, waitMs, reservation }, signal) {
      const pull = (body: JsonObject, timeoutMs?: number): Promise<ToolHttpResponse> =>
        readResponse({ ...call, signal }, { ...requestOf("pull", body), timeoutMs }, reservation).then(succeeded);
      const reply = await pull({ maxMessages: batch }, waitMs + PULL_GRACE_MS).catch((error: unknown) => {
        if (!(error instanceof ToolError) || error.failure.code !== "CONN_TIMEOUT") throw error;
        // The service holds a pull open while it has nothing. Asking once more tells that from a service that is down.
        return pull({ maxMessages: batch, returnImmediately: true });
      });
      const { data } = pulled.safeParse(parseJson(reply.body.toString()));
      if (data) return data.receivedMessages.map(deliveryOf);
      throw badReply(reply, "one of Pub/Sub's", "Check that `endpoint` is its REST API.");
    },

    async settle(ids, { operation, delayMs = 0 }, signal) {
      const ackIds = [...ids];
      const ackDeadlineSeconds = Math.min(Math.ceil(delayMs / 1_000), LONGEST_DEADLINE_S);
      const request =
        operation === "nack"
          ? requestOf("modifyAckDeadline", { ackIds, ackDeadlineSeconds })
          : requestOf("acknowledge", { ackIds });
      succeeded(await sendRequest({ ...call, signal }, request));
      return [];
    },
  };
}

function succeeded(response: ToolHttpResponse): ToolHttpResponse {
  const failed = googleFailure(response);
  if (failed) throw new ToolError(failed, null, factsOf(response));
  return response;
}

function deliveryOf({ ackId, deliveryAttempt, message }: z.output<typeof received>): Delivery {
  const { messageId, data, attributes, publishTime = null, orderingKey = null } = message;
  const metadata = { messageId, publishTime, orderingKey, deliveryAttempt: deliveryAttempt ?? null };
  return { id: messageId, payload: Buffer.from(data, "base64"), attributes, metadata, ackId };
}
