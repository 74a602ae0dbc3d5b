import type { Json, JsonObject } from "../../core/json.js";
import type { FAILURE_KINDS } from "../playbook/failure-kinds.js";

export type FailureKind = (typeof FAILURE_KINDS)[number];

/** Why a task failed, as rules read it under `output.error`. */
export interface Failure {
  readonly message: string;
  readonly kind: FailureKind;
  readonly retryable: boolean;
  /** The tool's code, such as `HTTP_503`, or keyward's own, such as `residency_violation`. */
  readonly code: string;
  readonly hint?: string;
  /** The HTTP status. */
  readonly status?: number;
  readonly details?: JsonObject;
}

/** How one attempt of one tool ended. */
export type Outcome = {
  readonly data: Json;
  /** Further fields of the envelope that rules read: `http`, `pg` or `py`. */
  readonly facts?: JsonObject;
} & (
  | { readonly status: "success" }
  /** Hard: the tool could not run, or threw. Soft: it ran and reports an error. */
  | { readonly status: "error"; readonly error: Failure; readonly hard: boolean }
);

const RETRYABLE: ReadonlySet<FailureKind> = new Set([
  "rate_limit",
  "server_error",
  "connection",
  "timeout",
  "db_connection",
  "db_deadlock",
  "db_timeout",
] as const);

export function failure(kind: FailureKind, code: string, message: string, hint?: string): Failure {
  return { message, kind, retryable: RETRYABLE.has(kind), code, ...(hint !== undefined && { hint }) };
}
