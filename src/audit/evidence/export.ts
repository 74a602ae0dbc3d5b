import { createHash } from "node:crypto";
import { stringifyJson } from "../../core/json.js";
import type { Database } from "../../store/database.js";
import { lineOf } from "../chain.js";
import { csvPrinter } from "../csv.js";
import { type AuditFilter, compileFilter, isSelective } from "../filter.js";
import type { LogIdentity } from "../identity.js";
import { policyOf } from "../policies.js";
import { type AuditWriter, administrative, isRead } from "../record.js";
import { earliestClock } from "../scan.js";
import type { ExportWriter } from "./export-files.js";
import { EvidenceFaults } from "./faults.js";
import {
  CSV_COLUMNS,
  FORMAT,
  MANIFEST,
  type Manifest,
  POLICIES,
  RECORDS,
  RECORDS_CSV,
  signManifest,
} from "./manifest.js";
import { type TrustAnchors, walkStore } from "./walk.js";

export interface ExportRequest {
  readonly filter: AuditFilter;
  /** Who asks, for the record of the export. */
  readonly client: string;
}

/** This store's log, with what exporting and pruning need. */
export interface OwnLog extends TrustAnchors {
  readonly database: Database;
  readonly identity: LogIdentity;
  readonly writer: AuditWriter;
}

type Append = (file: keyof Manifest["files"], text: string) => Promise<void>;

/** The store is checked on the way. Its faults are listed in the manifest. */
export async function exportEvidence(
  log: OwnLog,
  { filter, client }: ExportRequest,
  write: ExportWriter,
): Promise<Manifest> {
  const hashes = {
    [RECORDS]: createHash("sha256"),
    [RECORDS_CSV]: createHash("sha256"),
    [POLICIES]: createHash("sha256"),
  };
  const append: Append = (file, text) => {
    hashes[file].update(text);
    return write(file, text);
  };
  const now = new Date().toISOString();
  await log.writer.append(administrative("export", { client, detail: { filter: stringifyJson(filter) } }));
  const faults = new EvidenceFaults();
  const chains = await writeRecords(log, filter, append, faults);
  const manifest: Manifest = {
    format: FORMAT,
    log: log.identity.name,
    public_key: log.publicKey,
    exported_at: now,
    filter: { ...filter },
    period: { since: filter.since ?? null, until: await heldUntil(log.database, chains, filter, now) },
    complete: !isSelective(filter),
    count: chains.reduce((sum, { count }) => sum + count, 0),
    chains,
    files: {
      [RECORDS]: hashes[RECORDS].digest("hex"),
      [RECORDS_CSV]: hashes[RECORDS_CSV].digest("hex"),
      [POLICIES]: hashes[POLICIES].digest("hex"),
    },
    faults: faults.list,
  };
  await write(MANIFEST, await signManifest(manifest, log.identity));
  return manifest;
}

/** After a clock has run ahead, records of the period are dated beyond it. The export is whole only up to the first. */
async function heldUntil(
  database: Database,
  chains: Manifest["chains"],
  filter: AuditFilter,
  now: string,
): Promise<string> {
  let until = filter.until !== undefined && filter.until < now ? filter.until : now;
  for (const { writer, last_seq, head } of chains) {
    const beyond = { writer, first: last_seq + 1, last: head.seq };
    until = (await earliestClock(database, beyond, { since: filter.since, until })) ?? until;
  }
  return until;
}

async function writeRecords(
  log: OwnLog,
  filter: AuditFilter,
  append: Append,
  faults: EvidenceFaults,
): Promise<Manifest["chains"]> {
  const csv = await csvPrinter(CSV_COLUMNS);
  const passes = await compileFilter(log.database, filter);
  const counts = new Map<string, number>();
  const digests = new Set<string>();
  await append(RECORDS_CSV, csv.heading);
  const chains = await walkStore(log.database, log, filter, faults, async (rows) => {
    const chosen = rows.filter(({ record }) => !record || passes(record));
    const records = chosen.flatMap(({ record }) => record ?? []);
    for (const { row } of chosen) counts.set(row.writer, (counts.get(row.writer) ?? 0) + 1);
    for (const record of records.filter(isRead)) digests.add(record.policy_digest);
    await Promise.all([
      append(RECORDS, chosen.map(({ row }) => `${lineOf(row)}\n`).join("")),
      append(RECORDS_CSV, csv.print(records)),
    ]);
  });
  for (const digest of digests) {
    const policy = await policyOf(log.database, digest);
    if (policy !== undefined) await append(POLICIES, `${stringifyJson({ digest, policy })}\n`);
  }
  return chains.map(({ vouched_seq, ...chain }) => ({ ...chain, count: counts.get(chain.writer) ?? 0 }));
}
