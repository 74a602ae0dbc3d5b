import type { Credential } from "../core/credential.js";
import { type Destination, destinationOf, parseDestination } from "../core/destination.js";
import { isLoopback } from "../core/loopback.js";

/** Whether every list that limits the credential has the scheme, host and port of `url`. */
export function allowsDestination({ destinations }: Pick<Credential, "destinations">, url: URL): boolean {
  const place = destinationOf(url);
  const admits = (text: string): boolean => {
    const allowed = parseDestination(text);
    // Otherwise a playbook could send the credential in the clear to a port that expects TLS.
    return matches(allowed, place) && (allowed?.scheme !== undefined || !isUnexpectedlyPlain(place));
  };
  return destinations.every((list) => list.some(admits));
}

/** Whether `url` is at a place that is written as a destination is. */
export function isAt(url: URL, place: string): boolean {
  return matches(parseDestination(place), destinationOf(url));
}

/** A destination as records and errors name it: without a login, path or query, which may hold a secret. */
export function originOf(url: URL): string {
  return `${url.protocol}//${url.host}`;
}

function matches(allowed: Destination | undefined, { scheme, host, port }: Destination): boolean {
  if (allowed?.port !== port || (allowed.scheme ?? scheme) !== scheme) return false;
  return allowed.host.startsWith("*.") ? host.endsWith(allowed.host.slice(1)) : host === allowed.host;
}

function isUnexpectedlyPlain({ scheme, host, port }: Destination): boolean {
  return (scheme === "http:" || scheme === "ws:") && port !== "80" && !isLoopback(host);
}
