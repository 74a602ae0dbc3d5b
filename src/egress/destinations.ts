import type { Credential } from "../core/credential.js";
import { type Destination, destinationOf, parseDestination } from "../core/destination.js";

/** Whether every list that limits the credential has the scheme, host and port of `url`. */
export function allowsDestination({ destinations }: Pick<Credential, "destinations">, url: URL): boolean {
  const place = destinationOf(url);
  return destinations.every((list) => list.some((text) => matches(parseDestination(text), place)));
}

/** A destination as records and errors name it: without a login, path or query, which may hold a secret. */
export function originOf(url: URL): string {
  return `${url.protocol}//${url.host}`;
}

function matches(allowed: Destination | undefined, { scheme, host, port }: Destination): boolean {
  if (allowed?.port !== port || (allowed.scheme ?? scheme) !== scheme) return false;
  // Whoever lists `host:443` expects TLS, and a plain request to that port would cross the network in the clear.
  if (allowed.scheme === undefined && port === "443" && (scheme === "http:" || scheme === "ws:")) return false;
  return allowed.host.startsWith("*.") ? host.endsWith(allowed.host.slice(1)) : host === allowed.host;
}
