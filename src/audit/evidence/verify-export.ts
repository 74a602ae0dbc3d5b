import { createHash } from "node:crypto";
import { join } from "node:path";
import { KeywardError } from "../../core/errors.js";
import { parseRecord, splitLine } from "../chain.js";
import { type Checkpoint, commitmentIn } from "../checkpoint.js";
import { csvPrinter } from "../csv.js";
import { isWithin } from "../filter.js";
import { readLines } from "../lines.js";
import type { AuditRecord } from "../record.js";
import { isoTime } from "../times.js";
import { type Loss, isAcknowledged, withoutLost } from "../witness/statements.js";
import { ChainCheck, checkPolicy, checkPruning, newestSigned } from "./chain-check.js";
import { EvidenceFaults, type Verification, verificationOf } from "./faults.js";
import { CSV_COLUMNS, MANIFEST, type Manifest, POLICIES, RECORDS, RECORDS_CSV, readManifest } from "./manifest.js";
import { checkProof, checkStart, countersignedIn, isAnchored, unprovedUpTo } from "./proofs.js";

/** A record is dated when its commit begins, so the last moments before an export may still have been in flight. */
const IN_FLIGHT_MS = 60_000;
const POLICY_LINE = /^\{"digest":"(?<digest>[^"]*)","policy":(?<text>.*)\}$/s;

export interface Trust {
  /** The keys that may have signed. Without any, the export is checked against the key that it names itself. */
  readonly publicKeys?: readonly string[] | undefined;
  /** Checkpoints that were kept outside the store. Those of other logs are passed over. */
  readonly checkpoints?: readonly Checkpoint[] | undefined;
  /** The restores that other exports list. */
  readonly losses?: readonly Loss[] | undefined;
}

export interface ExportVerification extends Verification {
  readonly manifest: Manifest | null;
}

/** Sees each policy and then each record of an export, before the result of verifying it is known. */
export interface EvidenceVisitor {
  readonly policy?: ((digest: string, text: string) => void) | undefined;
  readonly record: (record: AuditRecord) => void;
}

/** Needs no store, configuration or private key. */
export async function verifyExport(
  directory: string,
  { publicKeys, checkpoints = [], losses: heardOf = [] }: Trust = {},
  visit?: EvidenceVisitor,
): Promise<ExportVerification> {
  const faults = new EvidenceFaults();
  const read = await readManifest(directory);
  if (!read) {
    faults.add({ message: `${MANIFEST} is damaged, or is not a manifest.` });
    return { ...verificationOf(null, [], faults), manifest: null };
  }
  const { manifest } = read;
  if (!read.isSigned) faults.add({ message: `${MANIFEST} was altered: its signature does not match.` });
  if (publicKeys && !publicKeys.includes(manifest.public_key)) {
    faults.add({ message: `The export was signed by ${manifest.public_key}, which is not a key that you gave.` });
  }
  for (const fault of manifest.faults) {
    faults.add({ ...fault, message: `In the store at the time of export: ${fault.message}` });
  }
  if (!isCoherent(manifest)) faults.add({ message: `${MANIFEST} contradicts itself, so keyward did not write it.` });

  const isOwn = ({ writer }: { writer: string }): boolean => writer.startsWith(`${manifest.log}-`);
  const listed = manifest.losses ?? [];
  const unlisted = heardOf.filter(
    ({ time, signature }) => time <= manifest.exported_at && !listed.some((loss) => loss.signature === signature),
  );
  const losses = [...listed, ...unlisted].filter((loss) => isOwn(loss) && isAcknowledged(loss, manifest.public_key));
  const countersignatures = countersignedIn(manifest, losses, publicKeys, faults);
  const own = withoutLost([...checkpoints, ...countersignatures.map((one) => one.checkpoint)].filter(isOwn), losses);
  for (const chain of manifest.chains) checkProof(manifest, chain, faults);
  const firstTimes = new Map<string, string>();
  const starts = new Map(manifest.chains.map(({ writer, proof }) => [writer, proof?.start?.seq ?? 0]));

  const checks = new Map(
    manifest.chains.map(({ writer, first_seq, previous, proof }) => {
      const start = { seq: first_seq - 1, hash: previous };
      const expectations = { writer, start, checkpoints: own, sparse: !manifest.complete, proof: proof ?? undefined };
      return [writer, new ChainCheck(expectations, faults)];
    }),
  );
  const checkLine: LineChecker = (text, line) => {
    const sealed = splitLine(text);
    const record = sealed && parseRecord(sealed);
    const check = record && checks.get(record.writer);
    if (!check) {
      faults.add({ line, message: `Line ${line} of ${RECORDS} is not a record of any writer in the manifest.` });
      return record;
    }
    check.check(record, sealed, line);
    const { writer, seq, time } = record;
    if (!firstTimes.has(writer) && seq > (starts.get(writer) ?? 0)) firstTimes.set(writer, time);
    if (record.operation === "clock_jump") checkJumpListed(manifest, record, faults);
    visit?.record(record);
    return record;
  };
  const changed = await checkFiles(directory, manifest, faults, checkLine, visit?.policy);
  for (const chain of manifest.chains) checkEnd(checks.get(chain.writer), chain, manifest.complete, faults);
  checkPeriod(manifest, own, checks, faults);
  for (const message of changed) faults.add({ message });

  const chains = manifest.chains.map((chain) => {
    const { writer, first_seq, last_seq, pruned, proof } = chain;
    if (pruned) checkPruning(pruned, own, faults);
    const inRange = own.filter((one) => one.writer === writer && one.seq >= first_seq && one.seq <= last_seq);
    const isProved = proof ? isAnchored(proof, firstTimes.get(writer), manifest.period, own) : false;
    checkStart(chain, isProved, own, faults);
    const vouching = manifest.findings ? inRange.filter((one) => isProved && commitmentIn(one)) : inRange;
    return {
      writer,
      count: checks.get(writer)?.count ?? 0,
      first_seq,
      last_seq,
      vouched_seq: newestSigned(vouching, writer, manifest.public_key, faults),
      pruned,
      witnessed_by: countersignatures.flatMap(({ checkpoint, witness }) =>
        vouching.includes(checkpoint) ? witness : [],
      ),
      unproved_seq: manifest.findings && unprovedUpTo(chain),
    };
  });
  return { ...verificationOf(manifest.public_key, chains, faults), losses, manifest };
}

/** Checkpoints would not match an export with a false log name or date, so both are checked. */
function isCoherent({ log, period, exported_at, count, chains }: Manifest): boolean {
  return (
    period.until <= exported_at &&
    count === chains.reduce((sum, chain) => sum + chain.count, 0) &&
    new Set(chains.map(({ writer }) => writer)).size === chains.length &&
    chains.every(({ writer, pruned }) => writer.startsWith(`${log}-`) && (pruned?.writer ?? writer) === writer)
  );
}

/** `attest` takes the jumps from the manifest, and only their records are committed to. */
function checkJumpListed({ clock_jumps = [] }: Manifest, record: AuditRecord, faults: EvidenceFaults): void {
  const { writer, seq, name, detail } = record;
  const isListed = clock_jumps.some(
    (jump) =>
      jump.writer === name && jump.seq === detail?.seq && jump.time === detail.time && jump.clock === detail.clock,
  );
  if (!isListed)
    faults.add({ writer, seq, message: `${MANIFEST} leaves out the clock jump of record ${seq} of ${writer}.` });
}

type LineChecker = (text: string, line: number) => AuditRecord | undefined;

/** Returns the faults of whole files, which are reported after those of single records. */
async function checkFiles(
  directory: string,
  { files }: Manifest,
  faults: EvidenceFaults,
  checkLine: LineChecker,
  visitPolicy: EvidenceVisitor["policy"],
): Promise<string[]> {
  const csv = await csvPrinter(CSV_COLUMNS);
  const expectedCsv = createHash("sha256").update(csv.heading);
  const digests = {
    [POLICIES]: await digestOf(join(directory, POLICIES), faults, (lines) => {
      for (const line of lines) {
        const { digest = "", text = "" } = POLICY_LINE.exec(line.text)?.groups ?? {};
        checkPolicy(digest, text, faults);
        visitPolicy?.(digest, text);
      }
    }),
    [RECORDS]: await digestOf(join(directory, RECORDS), faults, (lines) => {
      expectedCsv.update(csv.print(lines.flatMap(({ text, line }) => checkLine(text, line) ?? [])));
    }),
    [RECORDS_CSV]: await digestOf(join(directory, RECORDS_CSV), faults),
  };
  const changed = ([RECORDS, RECORDS_CSV, POLICIES] as const).filter((name) => digests[name] !== files[name]);
  if (changed.length > 0) return changed.map((name) => `${name} is not the file that the manifest describes.`);
  // Checkpoints vouch for the records alone, and the spreadsheet is what an auditor reads.
  return expectedCsv.digest("hex") === files[RECORDS_CSV] ? [] : [`${RECORDS_CSV} does not say what ${RECORDS} says.`];
}

type LinesReader = (lines: readonly { text: string; line: number }[]) => void;

async function digestOf(file: string, faults: EvidenceFaults, read?: LinesReader): Promise<string> {
  const hash = createHash("sha256");
  let line = 0;
  try {
    for await (const texts of readLines(file)) {
      const lines = texts.map((text) => ({ text, line: ++line })).filter(({ text }) => text !== "");
      for (const { text } of lines) hash.update(`${text}\n`);
      read?.(lines);
    }
  } catch (error) {
    if (!(error instanceof KeywardError)) throw error;
    faults.add({ message: error.message });
  }
  return hash.digest("hex");
}

function checkEnd(
  check: ChainCheck | undefined,
  chain: Manifest["chains"][number],
  complete: boolean,
  faults: EvidenceFaults,
): void {
  if (!check?.last) return;
  const { writer, count, first_seq, last_seq } = chain;
  if (check.last.seq > last_seq) {
    check.fault(last_seq + 1, `was added: the manifest says that the chain ends at record ${last_seq}`);
  } else if (complete && check.last.seq < last_seq) {
    check.cutShort(check.last.seq, last_seq, "the manifest");
  } else if (complete && check.last.hash !== chain.last_hash) {
    check.fault(first_seq, `or one up to record ${last_seq} was rewritten: the manifest has another hash`);
  } else if (check.count !== count) {
    faults.add({
      writer,
      message: `The export holds ${check.count} records of ${writer}, and its manifest says ${count}.`,
    });
  }
  check.finish(last_seq);
}

/**
 * A checkpoint dated inside the period names a record that the export's range must take in.
 * One dated before the export names a record that its `head` must have reached.
 */
function checkPeriod(
  { period, exported_at, chains }: Manifest,
  checkpoints: readonly Checkpoint[],
  checks: ReadonlyMap<string, ChainCheck>,
  faults: EvidenceFaults,
): void {
  const settled = isoTime(Date.parse(exported_at) - IN_FLIGHT_MS);
  const reported = new Set<string>();
  for (const { writer, seq, time } of checkpoints) {
    const chain = chains.find((candidate) => candidate.writer === writer);
    const isDue = isWithin(time, period) && (time < settled || time < (checks.get(writer)?.lastTime ?? ""));
    const isHeld = chain && seq <= chain.last_seq && (seq >= chain.first_seq || seq <= (chain.pruned?.seq ?? 0));
    const isPastHead = chain !== undefined && seq > chain.head.seq && time < settled;
    if (((!isDue || isHeld) && !isPastHead) || reported.has(writer)) continue;
    reported.add(writer);
    faults.add({
      writer,
      seq,
      message: `Record ${seq} of ${writer} is missing: a checkpoint dates it ${time}, ${isDue ? "inside the period" : "before the export"}.`,
    });
  }
}
