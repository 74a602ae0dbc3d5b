import * as z from "zod";
import { administrative } from "../../audit/record.js";
import { type Caller, hasRole } from "../../core/caller.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { type JsonObject, stringifyJson } from "../../core/json.js";
import { parseRecipient } from "../../core/sealed.js";
import type { WorkerKey, WorkerName } from "../../store/worker-keys.js";
import { type Route, route } from "../route.js";
import type { Services } from "../services.js";
import { entryName, jsonObject, longInteger, time } from "../shapes.js";

const MAX_DETAILS_BYTES = 64 * 1024;

const KINDS = ["worker_pool", "server_api", "broker"];

const named = z.object({
  name: entryName.describe("The worker's id."),
  component_type: z
    .string()
    .nullish()
    .describe(`One of ${KINDS.join(", ")}. Default: worker_pool.`),
  kind: z.string().nullish().describe("Another name for `component_type`."),
});

const details = z.object({
  uri: z.string().nullable().default(null),
  status: z.string().default("ready"),
  labels: jsonObject.nullable().default(null),
  capabilities: z.unknown().default(null),
  capacity: z.int().nullable().default(null),
  runtime: z.looseObject({ worker_public_key: z.string().nullish() }).nullable().default(null),
});

const registration = named.extend(details.shape);

const acknowledged = z.object({ status: z.literal("ok"), message: z.string() });

export const workerRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/api/worker/pool/register",
    summary: "Register a worker and its sealing key. The name then belongs to this client",
    roles: ["resolve"],
    body: registration,
    reply: details.extend({
      runtime_id: longInteger,
      name: z.string(),
      kind: z.string(),
      heartbeat: time,
      created_at: time,
      updated_at: time,
    }),
    async handle({ caller, body }, { services }) {
      const detail = { public_key: body.runtime?.worker_public_key?.slice(0, 64) ?? null };
      const worker = await recorded(services, { caller, name: body.name, detail }, () =>
        register(services, caller, body),
      );
      const { id, name, kind, heartbeat, created_at, updated_at } = worker;
      return { runtime_id: BigInt(id), name, kind, ...worker.details, heartbeat, created_at, updated_at };
    },
  }),
  route({
    method: "POST",
    path: "/api/worker/pool/heartbeat",
    summary: "Note that a worker is alive",
    roles: ["resolve"],
    body: named,
    reply: acknowledged,
    async handle({ caller, body }, { services }) {
      if (!(await services.store.workerKeys.heartbeat({ ...workerName(body), client: caller.name })))
        throw notRegistered();
      return { status: "ok", message: "The heartbeat is noted." };
    },
  }),
  // NoETL's server takes DELETE, and its worker sends POST.
  ...(["DELETE", "POST"] as const).map((method) =>
    route({
      method,
      path: "/api/worker/pool/deregister",
      summary: "Remove a worker and its key. An admin may remove any client's",
      roles: ["resolve"],
      body: named,
      reply: acknowledged,
      async handle({ caller, body }, { services }) {
        await recorded(services, { caller, name: body.name, detail: { removed: true } }, () =>
          deregister(services, caller, body),
        );
        return { status: "ok", message: "The worker is deregistered." };
      },
    }),
  ),
];

async function register({ store }: Services, caller: Caller, body: z.output<typeof registration>): Promise<WorkerKey> {
  const key = body.runtime?.worker_public_key ?? null;
  if (key !== null) parseRecipient(key);
  const { name, component_type, kind, ...said } = body;
  if (Buffer.byteLength(stringifyJson(said)) > MAX_DETAILS_BYTES) {
    throw new KeywardError("too_large", "What the worker says of itself is larger than 64 KiB.");
  }
  return store.workerKeys.set({
    ...workerName(body),
    client: caller.name,
    public_key: key,
    details: said as JsonObject,
  });
}

async function deregister({ store }: Services, caller: Caller, body: z.output<typeof named>): Promise<void> {
  const worker = workerName(body);
  const owner = hasRole(caller, "admin") ? (await store.workerKeys.get(worker))?.client : undefined;
  if (!(await store.workerKeys.remove({ ...worker, client: owner ?? caller.name }))) throw notRegistered();
}

/** A key decides who can open a secret, so every attempt to change one is recorded, refusals too. */
async function recorded<Result>(
  { audit }: Services,
  { caller, ...about }: { caller: Caller; name: string; detail: JsonObject },
  change: () => Promise<Result>,
): Promise<Result> {
  const draft = administrative("worker_key_change", { client: caller.name, ...about });
  const result = await change().catch(async (error: unknown) => {
    const { code } = asKeywardError(error);
    await audit.append({ ...draft, outcome: code === "forbidden" ? code : "failed", code });
    throw error;
  });
  await audit.append(draft);
  return result;
}

function workerName(body: z.output<typeof named>): WorkerName {
  const kind = body.component_type ?? body.kind ?? "worker_pool";
  if (KINDS.includes(kind)) return { kind, name: body.name };
  throw new KeywardError(
    "invalid_value",
    "`component_type` is not a kind of worker.",
    `Use one of: ${KINDS.join(", ")}.`,
  );
}

function notRegistered(): KeywardError {
  return new KeywardError(
    "not_found",
    "No worker of that name is registered.",
    "Register it at /api/worker/pool/register.",
  );
}
