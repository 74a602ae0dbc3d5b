import { JetStreamApiError, JetStreamError } from "@nats-io/jetstream";
import { errors } from "@nats-io/transport-node";
import type { KeywardError } from "../../../core/errors.js";
import type { FailureKind } from "../../machine/outcome.js";
import { type ToolError, configError, connectionError, toolError } from "../errors.js";

/** Classifies by the library's classes and JetStream's codes. Only the server's own description is quoted. */
export function natsError(thrown: unknown): ToolError | KeywardError {
  const error = thrown instanceof errors.RequestError && thrown.cause !== undefined ? thrown.cause : thrown;
  if (error instanceof JetStreamApiError) {
    const kind: FailureKind =
      error.status === 404 ? "not_found" : error.status >= 500 ? "server_error" : "client_error";
    const hint =
      kind === "not_found"
        ? "Check the name. keyward creates no bucket, stream or consumer."
        : "Check the stream's settings and limits.";
    return toolError(kind, `NATS_${error.code}`, `JetStream answered: ${error.message}.`, hint);
  }
  if (error instanceof errors.AuthorizationError || error instanceof errors.UserAuthenticationExpiredError) {
    return toolError("auth", "NATS_AUTH", "NATS refused the login.", "Check the credential's user, password or token.");
  }
  if (error instanceof errors.PermissionViolationError) {
    const message = `NATS refused this login a ${error.operation} on ${error.subject}.`;
    return toolError("auth", "NATS_PERMISSION", message, "Grant it that subject on the server.");
  }
  if (error instanceof errors.NoRespondersError || (error instanceof Error && error.name === "JetStreamNotEnabled")) {
    const hint = "Check that JetStream is on for this account, and that a stream takes the subject.";
    return toolError("not_found", "NATS_NO_RESPONDERS", "Nothing in NATS answers on that subject.", hint);
  }
  if (error instanceof errors.TimeoutError) return connectionError({ code: "ETIMEDOUT" }, "NATS");
  if (error instanceof errors.InvalidArgumentError) {
    return configError(`NATS cannot take the request: ${error.message}.`, "Change it, or the server's settings.");
  }
  if (error instanceof JetStreamError && "code" in error && typeof error.code === "number") {
    const kind = /leadership|shutdown|maxwaiting/i.test(error.message) ? "server_error" : "client_error";
    return toolError(
      kind,
      `NATS_${error.code}`,
      `JetStream answered: ${error.message}.`,
      "Check the consumer's limits.",
    );
  }
  return connectionError(error, "NATS");
}
