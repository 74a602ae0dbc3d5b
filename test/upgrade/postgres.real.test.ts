import { onTestFinished, test } from "vitest";
import { startPostgres } from "../support/postgres.js";
import { checkUpgrade, unzipped } from "./contract.js";

test("a PostgreSQL store of 0.1.0 opens whole: its runs resume, and its log and export verify", async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  await postgres.query(unzipped("0.1.0/postgres/postgres.sql.gz").toString());
  await checkUpgrade("0.1.0/postgres", { postgres: postgres.url() });
});
