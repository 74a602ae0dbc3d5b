import { deflateRawSync, inflateRawSync } from "node:zlib";
import type { Payload, PayloadCodec, SerializationContext } from "@temporalio/common";
import { LRUCache } from "lru-cache";
import { hasCode } from "../../../core/errors.js";
import type { DataKey } from "../../../store/data-key.js";
import { readPayload, savePayload } from "../../../store/engine/payloads.js";
import type { Store } from "../../../store/index.js";
import { retryConflicts } from "../../../store/statements.js";
import { executionIdOf } from "./protocol.js";

const ENCODING = "binary/keyward";
const DEFLATE_ABOVE_BYTES = 8 * 1024;
/** With the bound on activities in flight, this keeps a workflow task under Temporal's 4 MB. */
const STORE_ABOVE_BYTES = 16 * 1024;

/**
 * Encrypts every payload under a data key of the store, which `keys rotate` rewraps like any other. There is a key
 * for each day, as one AES-GCM key is good for only so many random nonces.
 */
export class StoreCodec implements PayloadCodec {
  readonly #keys = new LRUCache<string, DataKey, boolean>({
    max: 64,
    fetchMethod: (day, _, { context: mayCreate }) => retryConflicts(() => this.#open(`temporal:${day}`, mayCreate)),
  });

  constructor(private readonly store: Pick<Store, "database" | "dataKeys">) {}

  encode(payloads: Payload[], context?: SerializationContext): Promise<Payload[]> {
    const executionId = executionIdOf(context && "workflowId" in context ? context.workflowId : undefined);
    return Promise.all(payloads.map((payload) => this.#encode(payload, executionId)));
  }

  decode(payloads: Payload[]): Promise<Payload[]> {
    return Promise.all(payloads.map((payload) => this.#decode(payload)));
  }

  async #encode(payload: Payload, executionId: string | undefined): Promise<Payload> {
    const day = new Date().toISOString().slice(0, 10);
    const plain = Buffer.from(payload.data ?? []);
    const inner = field(payload, "encoding");
    const deflated = plain.length > DEFLATE_ABOVE_BYTES ? "yes" : "";
    const key = await this.#keys.forceFetch(day, { context: true });
    const sealed = key.encrypt(deflated ? deflateRawSync(plain) : plain, rowOf(inner, deflated));
    const stored = sealed.length > STORE_ABOVE_BYTES ? await savePayload(this.store.database, sealed, executionId) : "";
    const fields = Object.entries({ encoding: ENCODING, day, inner, deflated, stored }).filter(([, text]) => text);
    return {
      metadata: Object.fromEntries(fields.map(([name, text]) => [name, Buffer.from(text)])),
      data: stored ? Buffer.alloc(0) : sealed,
    };
  }

  async #decode(payload: Payload): Promise<Payload> {
    // A clear payload counts as empty, or whoever can write to Temporal could have a worker perform a task.
    if (field(payload, "encoding") !== ENCODING) return { metadata: { encoding: Buffer.from("binary/null") } };
    const [inner, deflated, stored] = [field(payload, "inner"), field(payload, "deflated"), field(payload, "stored")];
    const sealed = stored ? await readPayload(this.store.database, stored) : Buffer.from(payload.data ?? []);
    const key = await this.#keys.forceFetch(field(payload, "day"), { context: false });
    const opened = key.decrypt(sealed, rowOf(inner, deflated));
    return { metadata: { encoding: Buffer.from(inner) }, data: deflated ? inflateRawSync(opened) : opened };
  }

  async #open(owner: string, mayCreate: boolean): Promise<DataKey> {
    const { database, dataKeys } = this.store;
    try {
      return await dataKeys.open(owner);
    } catch (error) {
      if (!mayCreate || !hasCode(error, "not_found")) throw error;
    }
    const { key, save } = await dataKeys.create(owner);
    await database.commit([save]);
    return key;
  }
}

function rowOf(inner: string, deflated: string): string {
  return `a Temporal payload (${inner}${deflated && ", deflated"})`;
}

function field({ metadata }: Payload, name: string): string {
  return Buffer.from(metadata?.[name] ?? []).toString();
}
