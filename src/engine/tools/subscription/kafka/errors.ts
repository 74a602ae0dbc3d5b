import { AuthenticationError, ProtocolError, TimeoutError, UnsupportedCompressionError } from "@platformatic/kafka";
import { KeywardError } from "../../../../core/errors.js";
import type { FailureKind } from "../../../machine/outcome.js";
import { ToolError, connectionError, toolError } from "../../errors.js";

const HINTS: Partial<Record<FailureKind, string>> = {
  auth: "Check the credential, its `sasl_mechanism`, and its rights on the topic and the group.",
  not_found: "Check the topic's name. keyward creates none.",
  server_error: "Retry it with a policy rule, or check the cluster.",
};

/** Classifies an error of the library by the first of its causes that says what happened. */
export function kafkaError(thrown: unknown, place: string): ToolError | KeywardError {
  if (thrown instanceof ToolError || thrown instanceof KeywardError) return thrown;
  for (let error = thrown; error instanceof Error; error = error.cause) {
    if (
      error instanceof AuthenticationError ||
      (error instanceof ProtocolError && error.apiId === "SASL_AUTHENTICATION_FAILED")
    ) {
      return toolError("auth", "KAFKA_AUTH", "Kafka refused the login.", HINTS.auth);
    }
    if (error instanceof ProtocolError) return protocolError(String(error.apiId), error.canRetry === true);
    if (error instanceof TimeoutError) return connectionError({ code: "ETIMEDOUT" }, place);
    if (error instanceof UnsupportedCompressionError) {
      return toolError(
        "parse",
        "KAFKA_COMPRESSION",
        "The topic's compression cannot be read.",
        "zstd needs Node 22.15.",
      );
    }
    if (!(error.cause instanceof Error)) return connectionError(error, place);
  }
  return connectionError(thrown, place);
}

/** `name` is that of an error code of the protocol. */
export function protocolError(name: string, isRetriable: boolean): ToolError {
  const kind = kindOf(name, isRetriable);
  const hint = HINTS[kind] ?? "Check the names, and that no other consumer is active in this group.";
  return toolError(kind, `KAFKA_${name}`, `Kafka answered ${name}.`, hint);
}

function kindOf(name: string, isRetriable: boolean): FailureKind {
  if (/AUTHORIZATION|SASL/.test(name)) return "auth";
  if (name === "UNKNOWN_TOPIC_OR_PARTITION") return "not_found";
  return isRetriable ? "server_error" : "client_error";
}
