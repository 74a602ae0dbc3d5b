import { isUtf8 } from "node:buffer";
import { buffer } from "node:stream/consumers";
import { type ObjectInfo, type ObjectStore, Objm } from "@nats-io/obj";
import * as z from "zod";
import type { JsonObject } from "../../../core/json.js";
import { configError, toolError } from "../errors.js";
import { asText, text } from "../fields.js";
import { byteBudget } from "../payload.js";
import { counted } from "../reply-budget.js";
import { bucketName } from "./fields.js";
import { type NatsSession, operation, payload } from "./operation.js";

const named = z.object({ bucket: bucketName, name: text.pipe(z.string().min(1).max(1_000)) });
const encoded = named.extend({ encoding: z.enum(["utf-8", "base64"]).default("utf-8") });
const filled = encoded.extend({ data: payload, description: text.optional() });

export const objectOperations = {
  object_get: operation(encoded, async ({ bucket, name, encoding }, session) => {
    const store = await open(session, bucket);
    const spend = byteBudget(session.call, "The object");
    // Once asked for, the object arrives whether or not it is read.
    const size = Math.min(
      (await store.info(name))?.size ?? 0,
      session.call.workspace.settings.tool_limits.response_bytes,
    );
    await counted(session.reservation, size, session.signal);
    const found = await store.get(name);
    if (!found) throw noObject(bucket, name);
    spend(found.info.size);
    const bytes = await buffer(found.data);
    if (encoding === "utf-8" && !isUtf8(bytes)) {
      throw toolError("parse", "BAD_ENCODING", `The object ${name} is not text.`, "Add `encoding: base64`.");
    }
    return { bucket, name, data: bytes.toString(encoding), size: bytes.length };
  }),

  object_put: operation(filled, async ({ bucket, name, data, encoding, description }, session) => {
    if (typeof data === "string" && encoding === "base64" && !/^[\w+/\s-]*={0,2}$/.test(data.trimEnd())) {
      throw configError("`data` is not base64.", "Encode it, or remove `encoding`.");
    }
    const bytes = typeof data === "string" ? Buffer.from(data, encoding) : data;
    const { size } = await (await open(session, bucket)).putBlob({ name, description }, bytes);
    return { bucket, name, size };
  }),

  object_delete: operation(named, async ({ bucket, name }, session) => {
    await (await open(session, bucket)).delete(name);
    return { bucket, name };
  }),

  object_info: operation(named, async ({ bucket, name }, session) => {
    const info = await (await open(session, bucket)).info(name);
    if (!info || info.deleted) throw noObject(bucket, name);
    return { bucket, ...describe(info) };
  }),

  object_list: operation(z.object({ bucket: bucketName }), async ({ bucket }, session) => {
    const objects = (await (await open(session, bucket)).list()).map(describe);
    byteBudget(session.call, "The list of objects")(asText(objects).length);
    return { bucket, objects, count: objects.length };
  }),
};

async function open({ jetstream }: NatsSession, bucket: string): Promise<ObjectStore> {
  // The library's own test for a missing bucket throws an error with no code.
  await jetstream.streams.get(`OBJ_${bucket}`);
  return new Objm(jetstream).open(bucket, false);
}

function describe({ name, size, description, chunks }: ObjectInfo): JsonObject {
  return { name, size, description: description ?? null, chunks };
}

function noObject(bucket: string, name: string): Error {
  return toolError("not_found", "NOT_FOUND", `The bucket ${bucket} has no object ${name}.`, "Check its name.");
}
