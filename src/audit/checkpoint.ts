import { appendFile, mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import * as z from "zod";
import { KeywardError, systemCause } from "../core/errors.js";
import { parseJson } from "../core/json.js";
import type { Database, SqlValue, Statement } from "../store/database.js";
import { type LogIdentity, isSignedBy } from "./identity.js";
import { readLines } from "./lines.js";
import { nearest } from "./scan.js";

/** A signed statement that a chain held this record. `pruned` adds that the records up to it were deleted on purpose. */
export const checkpointSchema = z.object({
  writer: z.string(),
  kind: z.enum(["head", "pruned"]),
  seq: z.int(),
  time: z.iso.datetime(),
  hash: z.string(),
  signature: z.string(),
  // Release 0.1 wrote none of these. They have a signature of their own, so that its verifiers go on working.
  findings_from: z.int().optional(),
  findings_hash: z.string().optional(),
  findings_signature: z.string().optional(),
});

export type Checkpoint = z.infer<typeof checkpointSchema>;
type Claim = Pick<Checkpoint, "writer" | "kind" | "seq" | "time" | "hash">;

/** A running hash of a chain's findings after record `from`. */
export interface Commitment {
  readonly from: number;
  readonly hash: string;
}

const COLUMNS = Object.keys(checkpointSchema.shape) as (keyof Checkpoint)[];
const SELECT = `SELECT ${COLUMNS.join(", ")} FROM audit_checkpoints`;

export async function signCheckpoint(
  identity: LogIdentity,
  claim: Claim,
  commitment?: Commitment,
): Promise<Checkpoint> {
  const { writer, kind, seq, time, hash } = claim;
  const signed = { writer, kind, seq, time, hash, signature: await identity.sign(messageOf(claim)) };
  if (!commitment) return signed;
  const findings_signature = await identity.sign(findingsMessageOf(claim, commitment));
  return { ...signed, findings_from: commitment.from, findings_hash: commitment.hash, findings_signature };
}

export function commitmentIn({ findings_from: from, findings_hash: hash }: Checkpoint): Commitment | undefined {
  return from === undefined || hash === undefined ? undefined : { from, hash };
}

export function isGenuine(checkpoint: Checkpoint, publicKey: string): boolean {
  const commitment = commitmentIn(checkpoint);
  return (
    isSignedBy(publicKey, messageOf(checkpoint), checkpoint.signature) &&
    (!commitment ||
      isSignedBy(publicKey, findingsMessageOf(checkpoint, commitment), checkpoint.findings_signature ?? ""))
  );
}

export function saveCheckpoint(checkpoint: Checkpoint): Statement {
  return {
    sql: `INSERT INTO audit_checkpoints (${COLUMNS.join(", ")}) VALUES (${COLUMNS.map(() => "?").join(", ")})
          ON CONFLICT DO NOTHING`,
    params: COLUMNS.map((column) => checkpoint[column] ?? null),
  };
}

export async function storedCheckpoints(database: Database): Promise<Checkpoint[]> {
  return (await database.query<Checkpoint>(SELECT)).map(fromRow);
}

/** The first checkpoint by `search`, which is SQL for a WHERE clause and an order. */
export async function findCheckpoint(
  database: Database,
  search: string,
  params: readonly SqlValue[],
): Promise<Checkpoint | undefined> {
  const [row] = await database.query<Checkpoint>(`${SELECT} WHERE ${search} LIMIT 1`, params);
  return row && fromRow(row);
}

export function lastCheckpoint(
  database: Database,
  writer: string,
  kind: Checkpoint["kind"],
): Promise<Checkpoint | undefined> {
  return findCheckpoint(database, "writer = ? AND kind = ? ORDER BY seq DESC", [writer, kind]);
}

/** The hash that the store has for a record, which its pruning marker keeps. */
export async function hashAt(database: Database, writer: string, seq: number): Promise<string | undefined> {
  const row = await nearest(database, writer, seq, "ASC");
  const place = row?.seq === seq ? row : await lastCheckpoint(database, writer, "pruned");
  return place?.seq === seq ? place.hash : undefined;
}

function fromRow(row: Checkpoint): Checkpoint {
  const { findings_from, findings_hash, findings_signature, ...bare } = row;
  return findings_hash ? row : bare;
}

/** Only ever appends, so the file may be append-only and shared by a store's processes. */
export async function copyCheckpoint(checkpoint: Checkpoint, file: string): Promise<void> {
  try {
    await mkdir(dirname(file), { recursive: true });
    await appendFile(file, `${JSON.stringify(checkpoint)}\n`, { flush: true });
  } catch (error) {
    const message = `The checkpoint cannot be copied to ${file} (${systemCause(error)}).`;
    throw new KeywardError(
      "audit_unavailable",
      message,
      "Set `audit.checkpoints.copy_to` to a file that keyward may append to.",
    );
  }
}

/** A line torn by a crash or a full disk is passed over: it proves nothing either way. */
export async function readCheckpoints(file: string): Promise<Checkpoint[]> {
  const checkpoints: Checkpoint[] = [];
  for await (const lines of readLines(file)) {
    for (const line of lines) {
      const { data } = checkpointSchema.safeParse(parseJson(line.slice(line.lastIndexOf("{"))));
      if (data) checkpoints.push(data);
    }
  }
  return checkpoints;
}

function messageOf({ kind, writer, seq, time, hash }: Claim): string {
  return ["keyward checkpoint 1", kind, writer, seq, time, hash].join("\n");
}

function findingsMessageOf({ writer, seq, time, hash }: Claim, commitment: Commitment): string {
  return ["keyward findings 1", writer, seq, time, hash, commitment.from, commitment.hash].join("\n");
}
