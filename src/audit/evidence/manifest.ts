import { join } from "node:path";
import * as z from "zod";
import { KeywardError } from "../../core/errors.js";
import { parseUntrusted } from "../chain.js";
import { checkpointSchema } from "../checkpoint.js";
import { clockJumpSchema } from "../clock-jumps.js";
import { type LogIdentity, isSignedBy } from "../identity.js";
import { readLines } from "../lines.js";
import { countersignatureSchema, lossSchema } from "../witness/statements.js";

export const FORMAT = "keyward-evidence/1";
export const MANIFEST = "manifest.json";
export const RECORDS = "records.jsonl";
export const RECORDS_CSV = "records.csv";
export const POLICIES = "policies.jsonl";

export const CSV_COLUMNS = `time outcome code operation name client home_region server_region client_region
  region_source broker_region residency rules allowed_regions provider refs endpoint cached fixture execution_id step
  request_id policy_digest detail clock writer seq hash`.split(/\s+/);

const MAX_MANIFEST_LINES = 200_000;
const instant = z.iso.datetime();

const manifestSchema = z.object({
  format: z.literal(FORMAT),
  log: z.string(),
  public_key: z.string(),
  exported_at: instant,
  filter: z.record(z.string(), z.unknown()),
  period: z.object({ since: instant.nullable(), until: instant }),
  /** Every record of the period is here. */
  complete: z.boolean(),
  /** Every finding of the period is here, as far as each chain's `proof` reaches. */
  findings: z.literal(true).optional(),
  count: z.int(),
  chains: z.array(
    z.object({
      writer: z.string(),
      count: z.int(),
      first_seq: z.int(),
      last_seq: z.int(),
      previous: z.string(),
      last_hash: z.string(),
      head: z.object({ seq: z.int(), hash: z.string() }),
      pruned: checkpointSchema.nullable(),
      proof: z.object({ start: checkpointSchema.nullable(), end: checkpointSchema }).nullable().optional(),
    }),
  ),
  // Release 0.1 wrote none of these four.
  countersignatures: z.array(countersignatureSchema).optional(),
  /** Checkpoints of other logs, which this store keeps as their witness. */
  witnessed: z.array(checkpointSchema).optional(),
  losses: z.array(lossSchema).optional(),
  clock_jumps: z.array(clockJumpSchema).optional(),
  files: z.record(z.enum([RECORDS, RECORDS_CSV, POLICIES]), z.string()),
  /** What was wrong with the store when it was exported. */
  faults: z.array(z.object({ writer: z.string().optional(), seq: z.int().optional(), message: z.string() })),
});

export type Manifest = z.infer<typeof manifestSchema>;

export interface ReadManifest {
  readonly manifest: Manifest;
  /** Whether the key that the manifest names has signed it as it stands. */
  readonly isSigned: boolean;
}

/** The signature is the second line and covers all the others, so JSON needs no canonical form. */
export async function signManifest(manifest: Manifest, identity: LogIdentity): Promise<string> {
  const text = `${JSON.stringify(manifest, null, 2)}\n`;
  return `{\n  "signature": "${await identity.sign(text)}",${text.slice(1)}`;
}

/** Undefined when the file is not a manifest. */
export async function readManifest(directory: string): Promise<ReadManifest | undefined> {
  const file = join(directory, MANIFEST);
  const lines: string[] = [];
  for await (const some of readLines(file)) {
    if (lines.push(...some.filter(Boolean)) > MAX_MANIFEST_LINES) return undefined;
  }
  const value = parseUntrusted(lines.join("\n"));
  const { format } = z.object({ format: z.string() }).safeParse(value).data ?? {};
  if (format !== FORMAT && /^keyward-evidence\/\d+$/.test(format ?? "")) {
    throw new KeywardError(
      "invalid_value",
      `${file} is in the format ${String(format)}.`,
      "Verify it with a newer keyward.",
    );
  }
  const { data: manifest } = manifestSchema.safeParse(value);
  const signature = /^ {2}"signature": "([^"]+)",$/.exec(lines[1] ?? "")?.[1] ?? "";
  const signed = `${lines.toSpliced(1, 1).join("\n")}\n`;
  return manifest && { manifest, isSigned: isSignedBy(manifest.public_key, signed, signature) };
}
