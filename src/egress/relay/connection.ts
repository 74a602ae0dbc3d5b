import type { Socket } from "node:net";
import type { SecureContext } from "node:tls";
import { KeywardError } from "../../core/errors.js";
import type { NetworkGuard } from "../guard.js";
import { RelayError, type WithheldCredential } from "../placeholders.js";
import type { RelayRoute } from "./routes.js";

/** A connection from code that keyward reads, because a placeholder is valid at its destination. */
export interface InterceptedConnection {
  readonly client: Socket;
  readonly server: Socket;
  readonly route: RelayRoute;
  readonly trust: NetworkGuard["trust"];
  /** The credentials that may go there now. */
  credentialsFor(destination: URL): WithheldCredential[];
  /** For answering code's TLS handshake in the destination's name. */
  secureContext(): Promise<SecureContext>;
  /** Tells the running calls why a request or login was not passed on. */
  report(problem: string): void;
}

/** Other errors may quote what was being sent. */
export function describeFailure(error: unknown, destination: string): string {
  if (error instanceof RelayError) return error.message;
  if (error instanceof KeywardError) return `Nothing was sent to ${destination}: ${error.message}`;
  return `The connection to ${destination} failed.`;
}
