import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import type { RequestOrigin } from "../core/caller.js";

/** W3C Trace Context. A later version may add fields, which are not kept. */
const TRACEPARENT = /^(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?=$|-)/;

export function originOf({ socket, headers }: IncomingMessage, behindProxy: boolean): RequestOrigin {
  // The proxy appends the last address. The caller can have written any before it.
  const forwarded = behindProxy
    ? String(headers["x-forwarded-for"] ?? "")
        .split(",")
        .at(-1)
        ?.trim()
    : undefined;
  const address = forwarded && isIP(forwarded) && !forwarded.includes("%") ? forwarded : socket.remoteAddress;
  return {
    address: address?.replace(/^::ffff:(?=\d+\.)/, ""),
    traceparent: typeof headers.traceparent === "string" ? TRACEPARENT.exec(headers.traceparent)?.[0] : undefined,
  };
}
