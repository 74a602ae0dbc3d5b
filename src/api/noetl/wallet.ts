import * as z from "zod";
import type { KeyStatus, RewrapCounts } from "../../store/keys/rotation.js";
import { type Route, route } from "../route.js";

const MAX_BATCH_SIZE = 10_000;

const NOTHING: RewrapCounts = { processed: 0, rewrapped: 0, skipped: 0, failed: 0 };

const rewrapped = z.object({
  processed: z.int(),
  rewrapped: z.int(),
  skipped: z.int(),
  failed: z.int(),
  last_id: z.literal(0).describe("A rotation needs no position: the next one finds what is left."),
});

const byVersion = z.record(z.string(), z.int());

// NoETL's `keychain` table holds what an execution keeps encrypted. Here that is the execution's data key.
export const walletRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/api/internal/wallet/rotate-kek",
    summary: "Rotate the master key, as `keyward keys rotate` does, or go on with a rotation that was cut short",
    roles: ["admin"],
    body: z.object({
      batch_size: z.int().min(1).max(MAX_BATCH_SIZE).default(100),
      max_batches: z.int().min(1).default(1_000),
    }),
    reply: z.object({
      credential: rewrapped,
      keychain: rewrapped.describe("Executions."),
      version: z.int().describe("Of the current master key."),
      remaining: z.int().describe("Data keys still under an older one."),
    }),
    async handle({ caller, body }, { services: { store, audit } }) {
      // Otherwise a caller that works through a large store in several calls would never reach the end.
      const finishOnly = (await store.keyStatus()).some(
        ({ current, counts }) => !current && Object.keys(counts).length > 0,
      );
      const rotation = await store.rotate({ batchSize: body.batch_size, maxBatches: body.max_batches, finishOnly });
      const { version, fingerprint, remaining, counts } = rotation;
      await audit.note("key_rotation", { client: caller.name, detail: { version, fingerprint, remaining } });
      const countsOf = (kind: string): object => ({ ...(counts[kind] ?? NOTHING), last_id: 0 });
      return { credential: countsOf("credential"), keychain: countsOf("execution"), version, remaining };
    },
  }),
  route({
    method: "GET",
    path: "/api/internal/wallet/key-status",
    summary: "Count what each version of the master key protects",
    roles: ["audit"],
    reply: z.object({ credential: byVersion, keychain: byVersion.describe("Executions.") }),
    async handle(_, { services }) {
      const keys = await services.store.keyStatus();
      return { credential: countByVersion(keys, "credential"), keychain: countByVersion(keys, "execution") };
    },
  }),
];

function countByVersion(keys: readonly KeyStatus[], kind: string): Record<string, number> {
  return Object.fromEntries(
    keys.flatMap(({ version, counts }) => (counts[kind] ? [[`v${version}`, counts[kind]]] : [])),
  );
}
