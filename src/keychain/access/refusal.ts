import { type ErrorCode, KeywardError } from "../../core/errors.js";

export interface FailedCheck {
  readonly cause: "not_granted" | "pinned" | "sealed_only" | "not_peer" | "wrong_broker" | "brokering_off" | "author";
  /** The client whose settings were checked. In an execution that may be its starter or author, and not the caller. */
  readonly client?: string;
}

/** An error that also tells the audit record which check failed. */
export class AccessRefusal extends KeywardError {
  constructor(
    readonly check: FailedCheck,
    code: ErrorCode,
    message: string,
    hint: string,
  ) {
    super(code, message, hint);
  }
}
