import { KeywardError } from "../core/errors.js";
import { type SealedRecord, parseRecord } from "./chain.js";
import { type AuditRecord, isRead } from "./record.js";

/** A stored row that cannot be read as a record. */
export class DamagedRecord extends KeywardError {
  constructor(
    readonly writer: string,
    readonly seq: number,
  ) {
    super("audit_unavailable", `Record ${seq} of ${writer} is damaged.`, "Run `keyward audit verify`.");
  }
}

/** Undefined unless the row has what lists and counts rely on. Whether it is true is the verifier's question. */
export function readableRecord(row: SealedRecord): AuditRecord | undefined {
  const record = parseRecord(row);
  if (!record || Number.isNaN(Date.parse(record.time))) return undefined;
  const texts: unknown[] = [record.name, record.client, record.outcome, record.operation];
  const lists: unknown[] = isRead(record) ? [record.refs, record.rules, record.allowed_regions] : [];
  return texts.every((text) => typeof text === "string") && lists.every(Array.isArray) ? record : undefined;
}
