import { authorsIn } from "./authors.js";
import { type AuditDraft, type AuditOutcome, type ReadDraft, outcomes } from "./record.js";
import { isoTime } from "./times.js";

/** What records have in common when a report counts them as one group. */
export interface AuditFinding {
  readonly outcome: AuditOutcome;
  readonly operation: AuditDraft["operation"];
  readonly code: string | null;
  readonly name: string;
  readonly client: string;
  readonly home_region: string | null;
  readonly server_region: string | null;
  readonly client_region: string | null;
  readonly rules: readonly string[];
}

/** PostgreSQL cannot index a much longer text. */
const MAX_KEY_BYTES = 2_000;
const CLIPPED_LENGTH = 100;

/** In the `finding` column, a finding that no report groups. */
export const UNGROUPED = "*";
export const SAMPLE_EVERY_MS = 3_600_000;

/**
 * Whether checkpoints commit to the record. All but routine reads are findings. The format page has the same rule,
 * and a change to it would make old checkpoints fail.
 */
export function isFinding(draft: AuditDraft & { readonly sample?: true }): boolean {
  if (draft.operation !== "resolve" || draft.outcome !== "allowed" || draft.crossing || draft.sample) return true;
  if (draft.detail?.author === undefined || draft.detail.withheld_from_author === true) return false;
  const places = [draft.home_region, draft.server_region, draft.client_region];
  return authorsIn(draft).some(({ region }) => !places.includes(region));
}

/** A release with an unknown region. All of a server's reads can be such, so only one an hour is made a finding. */
export function isUnplaced({ home_region, server_region, client_region, fixture }: ReadDraft): boolean {
  return (home_region === null || server_region === null || client_region === null) && !fixture;
}

/** When the sample that stands for a release at this time may have been taken. */
export function sampleStart(time: string): string {
  return isoTime(Math.floor(Date.parse(time) / SAMPLE_EVERY_MS) * SAMPLE_EVERY_MS);
}

/** The `finding` column. A routine read has none, and so costs no index entry. */
export function findingColumn(draft: AuditDraft): string | null {
  if (!isFinding(draft)) return null;
  return draft.outcome === "allowed" && !(draft as Partial<ReadDraft>).crossing ? UNGROUPED : findingKey(draft);
}

export function findingKey(draft: AuditDraft): string {
  const { home_region = null, server_region = null, client_region = null, rules = [] } = draft as Partial<ReadDraft>;
  const { outcome, operation, code = null, name, client } = draft;
  const regions = { home_region, server_region, client_region };
  const finding: AuditFinding = { outcome, operation, code, name, client, ...regions, rules };
  const key = JSON.stringify(finding);
  if (Buffer.byteLength(key) <= MAX_KEY_BYTES) return key;
  return JSON.stringify({ ...finding, name: clip(name), client: clip(client), rules: [clip(rules.join(", "))] });
}

/** SQL that the index of findings can answer: the record has one of these outcomes. Of `allowed`, it finds crossings. */
export function hasOutcome(wanted: readonly AuditOutcome[]): string {
  // Taken from our own list, so that no caller's text becomes SQL.
  const tests = outcomes
    .filter((outcome) => wanted.includes(outcome))
    .map((outcome) => `finding LIKE '{"outcome":"${outcome}"%'`);
  return `finding IS NOT NULL AND (${tests.join(" OR ") || "FALSE"})`;
}

export function parseFinding(key: string): AuditFinding {
  return JSON.parse(key) as AuditFinding;
}

export function clip(text: string): string {
  return text.length > CLIPPED_LENGTH ? `${text.slice(0, CLIPPED_LENGTH)}…` : text;
}
