import { type KV, Kvm } from "@nats-io/kv";
import * as z from "zod";
import { compileGlob } from "../../../core/glob.js";
import type { JsonObject } from "../../../core/json.js";
import { text } from "../fields.js";
import { byteBudget, decodePayload } from "../payload.js";
import { bucketName, keyName } from "./fields.js";
import { type NatsSession, operation, payload } from "./operation.js";

const entry = z.object({ bucket: bucketName, key: keyName });

export const kvOperations = {
  kv_get: operation(entry, async ({ bucket, key }, session): Promise<JsonObject> => {
    const found = await (await open(session, bucket)).get(key);
    if (found?.operation !== "PUT") return { status: "not_found", bucket, key, value: null };
    byteBudget(session.call, "The value")(found.value.length);
    return { bucket, key, value: decodePayload(found.value), revision: found.revision };
  }),

  kv_put: operation(entry.extend({ value: payload }), async ({ bucket, key, value }, session) => ({
    bucket,
    key,
    revision: await (await open(session, bucket)).put(key, value),
  })),

  kv_delete: operation(entry, async ({ bucket, key }, session) => {
    await (await open(session, bucket)).delete(key);
    return { bucket, key };
  }),

  kv_purge: operation(entry, async ({ bucket, key }, session) => {
    await (await open(session, bucket)).purge(key);
    return { bucket, key };
  }),

  kv_keys: operation(z.object({ bucket: bucketName, pattern: text.default("*") }), async (fields, session) => {
    const matches = compileGlob(fields.pattern.replaceAll("*", "**"));
    const spend = byteBudget(session.call, "The list of keys");
    const keys: string[] = [];
    for await (const key of await (await open(session, fields.bucket)).keys()) {
      if (!matches(key)) continue;
      spend(key.length);
      keys.push(key);
    }
    return { bucket: fields.bucket, keys: keys.sort(), count: keys.length };
  }),
};

async function open({ jetstream }: NatsSession, bucket: string): Promise<KV> {
  const store = await new Kvm(jetstream).open(bucket);
  // Opening asks the server nothing, and a write to a missing bucket would only go unanswered.
  await store.status();
  return store;
}
