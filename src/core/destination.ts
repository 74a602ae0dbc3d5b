import * as z from "zod";

const DEFAULT_PORTS: Readonly<Record<string, string>> = {
  "http:": "80",
  "https:": "443",
  "ws:": "80",
  "wss:": "443",
  "postgres:": "5432",
  "postgresql:": "5432",
  "nats:": "4222",
};

export interface Destination {
  /** Undefined for `host:port`, which matches any scheme. */
  readonly scheme: string | undefined;
  readonly host: string;
  readonly port: string;
}

export const destinationList = z
  .array(
    z.string().refine((text) => parseDestination(text) !== undefined, {
      error: "must be an origin or a host and port",
      params: { hint: "Write it as https://api.example.com, https://*.example.com or db.example.com:5432." },
    }),
  )
  .describe("The only places where the credential may be sent: origins or host:port. `*.` stands for subdomains.");

export function parseDestination(text: string): Destination | undefined {
  const hasScheme = text.includes("://");
  const url = URL.parse(hasScheme ? text : `any://${text}`);
  if (!url?.hostname || url.username || url.search || url.hash || url.pathname.length > 1) return undefined;
  const place = destinationOf(url);
  if (place.port === "" || place.host.replace(/^\*\./, "").includes("*")) return undefined;
  return hasScheme ? place : { ...place, scheme: undefined };
}

export function destinationOf(url: URL): Destination {
  return {
    scheme: url.protocol === "postgresql:" ? "postgres:" : url.protocol,
    host: url.hostname.toLowerCase().replace(/\.$/, ""),
    port: url.port || (DEFAULT_PORTS[url.protocol] ?? ""),
  };
}
