import { KeywardError, systemCode } from "../../core/errors.js";
import type { Json, JsonObject } from "../../core/json.js";
import { type Failure, type FailureKind, type Outcome, failure } from "../machine/outcome.js";

/** A hard failure of a tool. Its message may quote a secret, and is masked before anyone reads it. */
export class ToolError extends Error {
  override readonly name: string = "ToolError";

  constructor(
    readonly failure: Failure,
    readonly data: Json = null,
    readonly facts?: JsonObject,
  ) {
    super(failure.message);
  }

  get outcome(): Outcome {
    return {
      status: "error",
      hard: true,
      error: this.failure,
      data: this.data,
      ...(this.facts && { facts: this.facts }),
    };
  }
}

export function toolError(kind: FailureKind, code: string, message: string, hint?: string): ToolError {
  return new ToolError(failure(kind, code, message, hint));
}

/** The tool's fields, or the credential that they name, cannot work. */
export function configError(message: string, hint: string): ToolError {
  return toolError("schema", "CONFIG", message, hint);
}

export function tooLarge(what: string, limit: number, setting: string): KeywardError {
  return new KeywardError(
    "too_large",
    `${what} is larger than ${limit} bytes.`,
    `Ask for less at a time, or raise \`engine.tool_limits.${setting}\`.`,
  );
}

const TIMEOUT_CODES = /^(ETIMEDOUT|UND_ERR_\w+_TIMEOUT)$/;
const DNS_CODES = /^(ENOTFOUND|EAI_\w+)$/;
const TLS_CODES = /CERT|SIGNATURE|^ERR_(SSL|TLS)_/;

/** Classifies a failure to reach `place` by its system code. Errors that are coded already pass through. */
export function connectionError(error: unknown, place: string): ToolError | KeywardError {
  if (error instanceof ToolError || error instanceof KeywardError) return error;
  const code = systemCode(error) ?? "closed";
  if (TIMEOUT_CODES.test(code)) {
    return toolError("timeout", "CONN_TIMEOUT", `${place} did not answer in time.`, "Check that it can be reached.");
  }
  if (DNS_CODES.test(code)) {
    return toolError("connection", "DNS_ERROR", `The name of ${place} does not resolve.`, "Check its spelling.");
  }
  if (code === "ECONNREFUSED") {
    return toolError("connection", "CONN_REFUSED", `${place} refused the connection.`, "Check that it is up.");
  }
  const hint = TLS_CODES.test(code)
    ? "Check that it speaks TLS with a certificate for this name, from an authority that keyward trusts or that is the " +
      "credential's `ssl_ca`. Where a credential is sent, only that credential can turn the check off."
    : "Check that it is up and speaks this protocol.";
  return toolError("connection", "CONN_ERROR", `The connection to ${place} failed (${code}).`, hint);
}
