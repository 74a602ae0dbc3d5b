import { onTestFinished } from "vitest";
import { Secret } from "../../../src/core/secret.js";
import { StoreCodec } from "../../../src/engine/drivers/temporal/codec.js";
import { testStore } from "../../store/support.js";
import { startPostgres } from "../../support/postgres.js";
import { bytesIn, payloadsIn, startTemporal } from "../../support/temporal.js";
import type { Trace } from "./canaries.js";
import type { Tables } from "./traces.js";

/** A PostgreSQL store and a Temporal server, and all that each holds. */
export async function startCluster() {
  const [postgres, temporal] = await Promise.all([startPostgres(), startTemporal()]);
  onTestFinished(async () => void (await Promise.all([postgres.stop(), temporal.stop()])));
  return {
    settings: {
      region: "eu-west-1",
      store: { postgres: { env: "STORE_URL" } },
      engine: { lease: "3s", temporal: { address: temporal.address } },
    },
    env: { STORE_URL: postgres.url() },
    async tables(): Promise<Tables> {
      const tables: Tables = {};
      for (const { tablename } of await postgres.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")) {
        tables[tablename] = await postgres.query(`SELECT * FROM ${tablename}`);
      }
      return tables;
    },
    /** Both as Temporal stores them and decrypted. */
    async histories(masterKey: Buffer): Promise<Trace[]> {
      const ids = await postgres.query("SELECT id FROM executions");
      const histories = await Promise.all(ids.map(({ id }) => temporal.histories(id)));
      const key = { read: () => new Secret(masterKey.toString("base64")) };
      const store = await testStore({ postgres: new Secret(postgres.url()), masterKey: key });
      const decoded = await new StoreCodec(store).decode(payloadsIn(histories));
      return [
        { place: "history", text: bytesIn(histories).toString("latin1") },
        { place: "decoded history", text: bytesIn(decoded).toString("latin1") },
      ];
    },
  };
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;
