import { readFileSync } from "node:fs";
import type { TLSConfig } from "@temporalio/client";
import { KeywardError, systemCause } from "../../../core/errors.js";
import type { TemporalSettings } from "./settings.js";

const GRPC_CAUSES: Readonly<Record<number, string>> = {
  5: "it has no such namespace",
  7: "it denies this login",
  8: "it is overloaded",
  16: "it refuses the API key or certificate",
};

export function tlsOf({ tls, api_key }: TemporalSettings): TLSConfig | boolean {
  if (typeof tls !== "object") return tls ?? api_key !== undefined;
  const { ca, cert, key, server_name } = tls;
  return {
    serverNameOverride: server_name,
    serverRootCACertificate: ca === undefined ? undefined : readPem(ca, "ca"),
    clientCertPair: cert && key ? { crt: readPem(cert, "cert"), key: readPem(key, "key") } : undefined,
  };
}

/** The SDK's errors may quote what was sent, so only their gRPC status is passed on. */
export function unavailable({ address, namespace }: TemporalSettings, error: unknown): KeywardError {
  if (error instanceof KeywardError) return error;
  const { name, code, cause } = (error ?? {}) as { name?: string; code?: number; cause?: { code?: number } };
  const status = name === "NamespaceNotFoundError" ? 5 : (cause?.code ?? code ?? 0);
  return new KeywardError(
    "temporal_unavailable",
    `Temporal at ${address}, namespace \`${namespace}\`, cannot be used: ${GRPC_CAUSES[status] ?? "it does not answer"}.`,
  );
}

function readPem(file: string, setting: string): Buffer {
  try {
    return readFileSync(file);
  } catch (error) {
    const message = `\`engine.temporal.tls.${setting}\`: ${file} cannot be read (${systemCause(error)}).`;
    throw new KeywardError("invalid_config", message, "Check its path and owner.");
  }
}
