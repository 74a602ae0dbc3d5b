import { hash } from "node:crypto";
import { orUndefined } from "../core/errors.js";
import { type Json, isObject, parseJson } from "../core/json.js";
import type { AuditRecord } from "./record.js";

export const MAX_RECORD_LENGTH = 2 ** 20;

/** What the first record of a chain gives as `previous`. */
export const GENESIS = "0".repeat(64);

/** A record as it is stored. The hash is over the bytes of `body`, so nobody has to print JSON as we do. */
export interface SealedRecord {
  readonly body: string;
  readonly hash: string;
}

/** The other columns repeat parts of the body, for searching. */
export interface RecordRow extends SealedRecord {
  readonly writer: string;
  readonly seq: number;
  readonly time: number;
  readonly finding: string | null;
}

/** A place in a chain. */
export interface Link {
  readonly seq: number;
  readonly hash: string;
}

export function hashOf(body: string): string {
  return hash("sha256", body);
}

/** The record as one line of JSON, with `hash` as its last member. */
export function lineOf({ body, hash }: SealedRecord): string {
  return `${body.slice(0, -1)},"hash":"${hash}"}`;
}

const HASH_MEMBER = /^,"hash":"([0-9a-f]{64})"}$/;
const HASH_MEMBER_LENGTH = `,"hash":"${GENESIS}"}`.length;

export function splitLine(line: string): SealedRecord | undefined {
  const hash = HASH_MEMBER.exec(line.slice(-HASH_MEMBER_LENGTH))?.[1];
  return hash === undefined ? undefined : { body: `${line.slice(0, -HASH_MEMBER_LENGTH)}}`, hash };
}

/** Undefined when the body is not a record at all. Whether it is a true one is the verifier's question. */
export function parseRecord({ body, hash }: SealedRecord): AuditRecord | undefined {
  const record = parseUntrusted(body);
  if (!isObject(record) || typeof record.seq !== "number") return undefined;
  if (typeof record.writer !== "string" || typeof record.time !== "string") return undefined;
  record.hash = hash;
  return record as unknown as AuditRecord;
}

/** Text that is nested too deeply is as much not JSON as any other, and must not end a verification. */
export function parseUntrusted(text: string): Json | undefined {
  return orUndefined(() => parseJson(text));
}
