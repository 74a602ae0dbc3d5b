import { type AuditDraft, type AuditOutcome, type ReadDraft, outcomes } from "./record.js";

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

/** The `finding` column. An allowed act that crossed no border has none, and so costs no index entry. */
export function findingColumn(draft: AuditDraft): string | null {
  return draft.outcome === "allowed" && !(draft as Partial<ReadDraft>).crossing ? null : findingKey(draft);
}

export function findingKey(draft: AuditDraft): string {
  const { home_region = null, server_region = null, client_region = null, rules = [] } = draft as Partial<ReadDraft>;
  const { outcome, operation, code = null, name, client } = draft;
  const finding: AuditFinding = {
    outcome,
    operation,
    code,
    name,
    client,
    home_region,
    server_region,
    client_region,
    rules,
  };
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
