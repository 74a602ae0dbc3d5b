import type { IncomingMessage } from "node:http";

/** As much of a request as tells who sent it and where to. */
export type RequestHead = Pick<IncomingMessage, "socket" | "method" | "url" | "headers">;
