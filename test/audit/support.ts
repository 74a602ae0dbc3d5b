import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { Scheduler } from "../../src/app/scheduler.js";
import { type Manifest, signManifest } from "../../src/audit/evidence/manifest.js";
import type { AuditFilter } from "../../src/audit/filter.js";
import { identityOf } from "../../src/audit/identity.js";
import { type AuditLog, openAuditLog } from "../../src/audit/index.js";
import type { ReadDraft } from "../../src/audit/record.js";
import type { AuditSettings } from "../../src/audit/settings.js";
import { witnessRequestSchema } from "../../src/audit/witness/wire.js";
import type { WitnessLink } from "../../src/audit/witness/witnesses.js";
import { KeywardError } from "../../src/core/errors.js";
import { newId } from "../../src/core/ids.js";
import { silentLog } from "../../src/core/log.js";
import type { Store, StoreOptions } from "../../src/store/index.js";
import { testStore } from "../store/support.js";
import { scratch } from "../support/scratch.js";

export const sha256 = (text: string | Buffer) => createHash("sha256").update(text).digest("hex");

const POLICY_DIGEST = sha256("{}");

export async function testLog(
  options: Partial<StoreOptions> & {
    copyTo?: string;
    settings?: AuditSettings;
    witnesses?: WitnessLink;
    noPolicy?: boolean;
  } = {},
) {
  const store = await testStore(options);
  const settings = options.settings ?? { checkpoints: { every: 60_000, copy_to: options.copyTo } };
  const audit = openAuditLog({ store, settings, witnesses: options.witnesses });
  // The policy that `read` names, without a record of its adoption, so that a test's own records count from 1.
  const sql = "INSERT INTO audit_policies (digest, policy, adopted_at) VALUES (?, '{}', 0) ON CONFLICT DO NOTHING";
  if (!options.noPolicy) await store.database.commit([{ sql, params: [POLICY_DIGEST] }]);
  const scheduler = new Scheduler(store.database, silentLog);
  scheduler.add(...audit.jobs);
  onTestFinished(() => scheduler.close().then(() => audit.close()));
  return { store, audit, directory: store.directory };
}

export const read = (changes: Partial<ReadDraft> = {}): ReadDraft => ({
  request_id: newId(),
  operation: "resolve",
  outcome: "allowed",
  name: "orders_db",
  provider: "vault",
  refs: ["vault:secret/acme/db"],
  client: "acme-worker",
  residency: "strict",
  rules: ["vault:secret/*/db"],
  home_region: "eu-west-1",
  allowed_regions: ["eu-west-1"],
  server_region: "eu-west-1",
  client_region: "eu-west-1",
  region_source: "configured",
  cached: true,
  policy_digest: POLICY_DIGEST,
  ...changes,
});

export const denial = (changes: Partial<ReadDraft> = {}) =>
  read({ outcome: "denied", code: "residency_violation", client_region: "us-east-1", ...changes });

export const appendMany = (
  audit: AuditLog,
  count: number,
  draft = (index: number) => read({ name: `entry-${index}` }),
) => Promise.all(Array.from({ length: count }, (_, index) => audit.append(draft(index))));

/** Appends while the clock reads `time`. */
export async function appendAt(audit: AuditLog, time: string, ...drafts: ReadDraft[]) {
  const clock = vi.spyOn(Date, "now").mockReturnValue(Date.parse(time));
  await Promise.all(drafts.map((draft) => audit.append(draft))).finally(() => clock.mockRestore());
}

export async function exportOf(audit: AuditLog, filter: AuditFilter = {}) {
  const directory = join(scratch(), "evidence");
  await audit.evidence.export({ directory, filter, client: "operator" });
  return directory;
}

export function editLines(file: string, edit: (lines: string[]) => string[]) {
  const lines = readFileSync(file, "utf8").split("\n").slice(0, -1);
  writeFileSync(
    file,
    edit(lines)
      .map((line) => `${line}\n`)
      .join(""),
  );
}

/** What an operator who holds the signing key can do to an export: change it, and sign it anew. */
export async function forge(store: Store, directory: string, edit: (manifest: Manifest) => unknown) {
  const file = join(directory, "manifest.json");
  const { signature, ...manifest } = JSON.parse(readFileSync(file, "utf8"));
  await edit(manifest);
  for (const name in manifest.files) manifest.files[name] = sha256(readFileSync(join(directory, name)));
  writeFileSync(file, await signManifest(manifest, await identityOf(store)));
}

export const march = (day: number) => `2020-03-${String(day).padStart(2, "0")}T00:00:00.000Z`;

export async function findingsOf(audit: AuditLog, filter: AuditFilter = {}) {
  const directory = join(scratch(), "findings");
  await audit.evidence.export({ directory, filter, client: "operator", findings: true });
  return directory;
}

/** A link to one witness in this process, which fails while `down` is set. */
export function linkTo(witness: AuditLog) {
  const link = {
    down: false,
    regions: () => ["us-east-1"],
    async call(region: string, request: object) {
      if (link.down) throw new KeywardError("broker_unavailable", "The broker is down.");
      return (await witness.evidence.keeper.serve(witnessRequestSchema.parse(request), "eu", region)) as any;
    },
  };
  return link;
}
