import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect } from "vitest";
import { createKeyward } from "../../src/app/keyward.js";
import { attestExports } from "../../src/audit/evidence/attest.js";
import { verifyExport } from "../../src/audit/evidence/verify-export.js";
import { loadConfig } from "../../src/config/index.js";
import { stringifyJson } from "../../src/core/json.js";
import { exportOf, findingsOf } from "../audit/support.js";
import { keyward as command } from "../support/command.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";

// The stores were written by `write-store.mjs`. Never write them again: add a folder for each new release.

const fixture = (name: string) => join(import.meta.dirname, name);
const text = (name: string) => readFileSync(fixture(name), "utf8");
export const unzipped = (name: string) => gunzipSync(readFileSync(fixture(name)));

const { key, ...secrets } = JSON.parse(text("secrets.json"));
const IDS = [0n, 1n, 2n, 3n, 4n].map((n) => String(9007199254740993n + n));

/** Opens a release's store, given as `files` or as the database at `postgres`, and uses all that it holds. */
export async function checkUpgrade(folder: string, store: { files?: Record<string, Buffer>; postgres?: string }) {
  const { finished, stopped, killed, records } = JSON.parse(text(`${folder}/facts.json`));
  await using ledger = await startHttp(({ url }) => ({ n: Number(url.at(-1)) }));
  const settings = text("keyward.yaml") + (store.postgres ? "store: { postgres: { env: STORE } }" : "");
  const cwd = scratch({ "keyward.yaml": settings, ...store.files });
  cpSync(fixture(`${folder}/export`), join(cwd, "old"), { recursive: true });
  const env = { ...secrets, STORE: store.postgres, LEDGER_URL: ledger.url };

  const keyward = await createKeyward(loadConfig({ file: join(cwd, "keyward.yaml"), cwd, env }));
  try {
    const { engine } = keyward;
    expect(((await keyward.resolve("ledger")).credential.value as any).key.revealText()).toBe(key);
    expect(await engine.catalog.list()).toMatchObject([
      { path: "post-items", version: 1, content: text("post-items.yaml") },
    ]);
    expect((await engine.resume()).sort()).toEqual([stopped, killed].sort());

    // `killed` had run its whole loop once before, and its second attempt adds to the first one's sum.
    for (const [id, sum] of [
      [finished, 10],
      [stopped, 10],
      [killed, 19],
    ]) {
      const result = await engine.result(id);
      expect(result.status).toBe("COMPLETED");
      expect(result.steps.report?.data).toEqual({ session: "[secret]", sum, ids: IDS });
      expect(result.steps.post?.data).toMatchObject({ stats: { total: 5, success: 5, failed: 0 } });
      const { events } = await engine.executions.events(id, { limit: 500 });
      expect(events.map(({ event_id }) => Number(event_id))).toEqual(events.map((_, index) => events.length - index));
      expect(stringifyJson([result, events])).not.toContain(key);
    }
    expect(ledger.requests.map(({ url }) => url).sort()).toEqual([
      "/killed/3",
      "/killed/4",
      "/stopped/3",
      "/stopped/4",
    ]);
    expect(ledger.requests.map(({ headers }) => headers["x-session"])).toEqual([key, key, key, key]);

    const findings = await findingsOf(keyward.audit);
    const { faults, chains } = await verifyExport(findings);
    expect([faults, chains[0].unproved_seq]).toEqual([[], records]);
    expect(readFileSync(join(findings, "records.jsonl"), "utf8")).toContain('"operation":"credential_set"');
    const claim = { home: ["in:eu"], onlyIn: ["in:eu"] };
    expect((await attestExports([findings], claim)).gaps).toEqual([expect.stringContaining("add a complete export")]);
    expect((await attestExports([findings, await exportOf(keyward.audit)], claim)).gaps).toEqual([]);
  } finally {
    await keyward.close();
  }

  const options = { cwd, env };
  expect(await command(["audit", "export", "--out", "new"], options)).toMatchObject({ status: 0 });
  const lines = (name: string) =>
    readFileSync(join(cwd, name, "records.jsonl"), "utf8")
      .trim()
      .split("\n");
  expect(lines("old")).toHaveLength(records);
  expect(lines("new")).toEqual(expect.arrayContaining(lines("old")));
  const [log, exports] = await Promise.all([
    command(["audit", "verify"], options),
    command(["audit", "verify", "old", "new"], options),
  ]);
  for (const verified of [log, exports])
    expect(verified).toMatchObject({ status: 0, stdout: expect.stringMatching(/intact/i) });
}
