import * as z from "zod";
import { clientSettings } from "../auth/clients/settings.js";
import type { AuthSettings } from "../auth/settings.js";
import { isLoopback } from "../core/loopback.js";
import type { Finding, Path } from "../core/problems.js";
import { type SettingsContext, duration, complain } from "../core/settings.js";

const DEFAULT_LISTEN = "127.0.0.1:8082";

const MAX_PORT = 65_535;
const MAX_WAIT_MS = 3_600_000;

/** `host:port`, `[ipv6]:port`, or a port of the loopback address. */
const listenAddress = z.union([z.string(), z.number()]).transform((value, context) => {
  const match = /^(?:(?:\[([0-9a-f:.]+)\]|([\w.-]+)):)?(\d{1,5})$/i.exec(String(value));
  if (match && Number(match[3]) <= MAX_PORT)
    return { host: match[1] ?? match[2] ?? "127.0.0.1", port: Number(match[3]) };
  const hint = `Write it as ${DEFAULT_LISTEN}, 0.0.0.0:8082 or "[::1]:8082".`;
  return complain(context, [], "must be an address and a port", hint);
});

const timeout = duration.refine((ms) => ms >= 1 && ms <= MAX_WAIT_MS, "must be from 1ms to 1h");

const limits = z.strictObject({
  body_bytes: z
    .int()
    .min(1)
    .default(4 * 1024 * 1024)
    .describe("The largest request body."),
  batch: z.int().min(1).default(100).describe("The most requests in one batch."),
  in_flight: z.int().min(1).default(4_096).describe("The most requests in progress. Further ones get 503."),
  streams: z.int().min(1).default(8_192).describe("The most open watches and audit streams. One caller may have half."),
  reply_bytes: z
    .int()
    .min(1)
    .default(128 * 1024 * 1024)
    .describe("The memory for replies that clients have not read yet. Further large ones get 503."),
  receive: timeout.prefault("30s").describe("How long a caller may take to send its request."),
  send: timeout.prefault("30s").describe("How long a caller may take to read a reply."),
  shutdown: duration
    .refine((ms) => ms <= MAX_WAIT_MS, "must be at most 1h")
    .prefault("10s")
    .describe("How long requests in progress may take to finish at shutdown."),
});

export type Limits = z.output<typeof limits>;

export interface TlsSettings {
  readonly cert: string;
  readonly key: string;
  readonly client_ca?: string | undefined;
  readonly require_certificate: boolean;
}

export interface ApiSettings extends AuthSettings {
  readonly listen: z.output<typeof listenAddress>;
  readonly tls?: TlsSettings | undefined;
  readonly limits: Limits;
}

/** The top-level keys of the configuration that concern the server. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The settings' type is inferred from it.
export function apiShape(context: SettingsContext) {
  const tls = z.strictObject({
    cert: context.path.describe("The server's certificate chain, in PEM."),
    key: context.path.describe("Its private key, in PEM."),
    client_ca: context.path.optional().describe("The CA whose certificates may identify clients."),
    require_certificate: z.boolean().default(false).describe("Callers with a token need a certificate as well."),
  });
  return {
    listen: listenAddress
      .prefault(DEFAULT_LISTEN)
      .describe("Where to serve. Beyond loopback, needs `tls` or `behind_proxy`."),
    tls: tls.optional().describe("Serve over TLS."),
    behind_proxy: z.boolean().default(false).describe("A proxy in front ends TLS, and gives each caller's address."),
    clients: z.array(clientSettings(context)).default([]).describe("Who may call, and what each may have."),
    limits: limits.prefault({}).describe("Bounds on requests."),
  };
}

/** What is wrong between keys that are each valid. */
export function checkApiSettings(
  settings: Pick<ApiSettings, "listen" | "behind_proxy" | "clients" | "tls">,
): Finding[] {
  const { listen, tls, behind_proxy: behindProxy, clients } = settings;
  const findings: Finding[] = [];
  const add = (path: Path, message: string, hint: string): void => void findings.push({ path, message, hint });
  if (!isLoopback(listen.host) && !tls && !behindProxy) {
    const hint = "Add `tls`, or `behind_proxy: true` if a proxy in front ends TLS.";
    add(["listen"], "`listen` is not a loopback address, so secrets would cross the network in the clear.", hint);
  }
  if (tls?.require_certificate && !tls.client_ca) {
    add(["tls", "require_certificate"], "No CA is named to check certificates against.", "Add `tls.client_ca`.");
  }
  const taken = new Set(["operator"]);
  for (const [index, { name, certificate }] of clients.entries()) {
    if (taken.has(name)) add(["clients", index, "name"], `The name \`${name}\` is taken.`, "Give the client another.");
    if (certificate && !tls?.client_ca) {
      add(["clients", index, "certificate"], "No CA is named to check certificates against.", "Add `tls.client_ca`.");
    }
    taken.add(name);
  }
  return findings;
}
