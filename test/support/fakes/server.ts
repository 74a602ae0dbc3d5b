import type { ServerResponse } from "node:http";
import { type Handler, type Received, startHttp } from "../http.js";
import type { TestCertificate } from "../tls.js";

export const FAKE_TOKEN = "fake-login-token-5521";

export function answer(response: ServerResponse, status: number, body: unknown, headers: object = {}) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return response.writeHead(status, { "content-type": "application/json", ...headers }).end(text);
}

/** A loopback backend whose replies a test can take over. */
export async function startFake(handler: Handler, tls?: TestCertificate) {
  let override: { handler: Handler; remaining: number } | undefined;
  const server = await startHttp((request, response) => {
    // A timer sends these, so they would use up a test's count at random.
    const isExempt = request.url.endsWith("/renew-self") && override?.remaining !== Infinity;
    return (override && !isExempt && override.remaining-- > 0 ? override.handler : handler)(request, response);
  }, tls);
  return {
    ...server,
    /** Answers the next `times` requests with `handler` instead. A count leaves out Vault's token renewals. */
    intercept(handler: Handler, times = Infinity) {
      override = { handler, remaining: times };
    },
  };
}

export const bearerOf = (request: Received) => request.headers.authorization?.replace(/^Bearer /, "");

/** Every version of every secret, oldest first. */
export class Versions<T> extends Map<string, T[]> {
  /** Gives the new version's number, from 1. */
  add(name: string, value: T) {
    this.set(name, [...(this.get(name) ?? []), value]);
    return this.get(name)!.length;
  }

  find(name: string, number?: number) {
    return this.get(name)?.at(number === undefined ? -1 : number - 1);
  }
}
