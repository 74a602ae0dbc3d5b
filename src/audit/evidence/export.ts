import { createHash } from "node:crypto";
import { KeywardError } from "../../core/errors.js";
import { stringifyJson } from "../../core/json.js";
import type { Database } from "../../store/database.js";
import { lineOf } from "../chain.js";
import type { Checkpoint } from "../checkpoint.js";
import { storedClockJumps } from "../clock-jumps.js";
import { upgradedAt } from "../commitment.js";
import { csvPrinter } from "../csv.js";
import { type AuditFilter, compileFilter, isSelective } from "../filter.js";
import { policyOf } from "../policies.js";
import { administrative, isRead } from "../record.js";
import { earliestClock } from "../scan.js";
import { countersignedByEach } from "../witness/countersigned.js";
import { witnessedAround } from "../witness/keeper.js";
import { storedLosses } from "../witness/statements.js";
import type { ExportWriter } from "./export-files.js";
import { noteExported } from "./exported.js";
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
import type { OwnLog } from "./own-log.js";
import { walkFindings } from "./walk-findings.js";
import { type CheckedRow, walkStore } from "./walk.js";

export interface ExportRequest {
  readonly filter: AuditFilter;
  /** Who asks, for the record of the export. */
  readonly client: string;
  /** Only the findings, with proof that none is missing. The filter may then give only a period. */
  readonly findings?: boolean | undefined;
}

type Append = (file: keyof Manifest["files"], text: string) => Promise<void>;

/** The store is checked on the way. Its faults are listed in the manifest. */
export async function exportEvidence(
  log: OwnLog,
  { filter, client, findings }: ExportRequest,
  write: ExportWriter,
): Promise<Manifest> {
  if (findings && isSelective(filter)) {
    const message = "A findings export proves that no finding is missing, so it takes no filter but a period.";
    throw new KeywardError("invalid_request", message, "Give the filter to `keyward audit report` on the export.");
  }
  const { database } = log;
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
  const detail = { filter: stringifyJson(filter), ...(findings && { findings }) };
  await log.writer.append(administrative("export", { client, detail }));
  const heads = await log.seal();
  const faults = new EvidenceFaults();
  const chains = await writeRecords(log, filter, findings ? heads : undefined, append, faults);
  const until = await heldUntil(database, chains, filter, now);
  const countersignatures = await Promise.all(
    chains.map(({ writer, last_seq }) => countersignedByEach(database, writer, { through: last_seq })),
  );
  const manifest: Manifest = {
    format: FORMAT,
    log: log.identity.name,
    public_key: log.publicKey,
    exported_at: now,
    filter: { ...filter },
    period: { since: filter.since ?? null, until },
    complete: !findings && !isSelective(filter),
    ...(findings && { findings }),
    count: chains.reduce((sum, { count }) => sum + count, 0),
    chains,
    countersignatures: countersignatures.flat(),
    witnessed: await witnessedAround(database, filter.since, until),
    losses: await storedLosses(database),
    clock_jumps: await storedClockJumps(database),
    files: {
      [RECORDS]: hashes[RECORDS].digest("hex"),
      [RECORDS_CSV]: hashes[RECORDS_CSV].digest("hex"),
      [POLICIES]: hashes[POLICIES].digest("hex"),
    },
    faults: faults.list,
  };
  await write(MANIFEST, await signManifest(manifest, log.identity));
  if (manifest.complete) await noteExported(database, chains);
  return manifest;
}

/** After a clock ran ahead, release 0.1 dated records of the period beyond it. The export is whole up to the first. */
async function heldUntil(
  database: Database,
  chains: Manifest["chains"],
  filter: AuditFilter,
  now: string,
): Promise<string> {
  let until = filter.until !== undefined && filter.until < now ? filter.until : now;
  for (const { writer, last_seq, head } of chains) {
    const beyond = { writer, first: last_seq + 1, last: Math.min(head.seq, await upgradedAt(database, writer)) };
    until = (await earliestClock(database, beyond, { since: filter.since, until })) ?? until;
  }
  return until;
}

async function writeRecords(
  log: OwnLog,
  filter: AuditFilter,
  findingsUpTo: readonly Checkpoint[] | undefined,
  append: Append,
  faults: EvidenceFaults,
): Promise<Manifest["chains"]> {
  const csv = await csvPrinter(CSV_COLUMNS);
  const passes = await compileFilter(log.database, filter);
  const counts = new Map<string, number>();
  const digests = new Set<string>();
  await append(RECORDS_CSV, csv.heading);
  const visit = async (rows: readonly CheckedRow[]): Promise<void> => {
    const chosen = rows.filter(({ record }) => !record || passes(record));
    const records = chosen.flatMap(({ record }) => record ?? []);
    for (const { row } of chosen) counts.set(row.writer, (counts.get(row.writer) ?? 0) + 1);
    for (const record of records.filter(isRead)) digests.add(record.policy_digest);
    await Promise.all([
      append(RECORDS, chosen.map(({ row }) => `${lineOf(row)}\n`).join("")),
      append(RECORDS_CSV, csv.print(records)),
    ]);
  };
  const chains = await (findingsUpTo
    ? walkFindings(log, findingsUpTo, filter, faults, visit)
    : walkStore(log.database, log, filter, faults, visit));
  if (findingsUpTo) for (const digest of await policiesOf(log.database, filter)) digests.add(digest);
  for (const digest of digests) {
    const policy = await policyOf(log.database, digest);
    if (policy !== undefined) await append(POLICIES, `${stringifyJson({ digest, policy })}\n`);
  }
  return chains.map(({ vouched_seq, ...chain }) => ({ ...chain, count: counts.get(chain.writer) ?? 0 }));
}

/** The reads that a findings export leaves out were judged by these policies' geography, which `attest` needs. */
async function policiesOf(database: Database, { since }: AuditFilter): Promise<string[]> {
  const rows = await database.query<{ digest: string }>(
    `SELECT digest FROM audit_policies
     WHERE adopted_at >= (SELECT coalesce(max(adopted_at), 0) FROM audit_policies WHERE adopted_at <= ?)`,
    [since === undefined ? 0 : Date.parse(since)],
  );
  return rows.map(({ digest }) => digest);
}
