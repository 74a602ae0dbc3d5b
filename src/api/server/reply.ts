import { STATUS_CODES, type ServerResponse } from "node:http";
import { RateLimited } from "../../auth/rate-limiter.js";
import type { KeywardError } from "../../core/errors.js";
import { stringifyJson } from "../../core/json.js";

const JSON_TYPE = "application/json";

interface ReplyOptions {
  readonly type?: string;
  readonly status?: number;
  readonly header?: readonly [name: string, value: string | number] | undefined;
}

/** What a route returns when its reply is other than 200 with JSON. None may be cached, lest it hold a secret. */
export class Reply {
  readonly type: string;
  readonly status: number;
  readonly header: ReplyOptions["header"];

  constructor(
    readonly text: string,
    { type = JSON_TYPE, status = 200, header }: ReplyOptions = {},
  ) {
    this.type = type;
    this.status = status;
    this.header = header;
  }
}

export function errorReply(error: KeywardError): Reply {
  return new Reply(stringifyJson(error), { status: error.status, header: adviceOn(error) });
}

function adviceOn(error: KeywardError): ReplyOptions["header"] {
  if (error.status === 401) return ["www-authenticate", 'Bearer realm="keyward"'];
  if (error instanceof RateLimited) return ["retry-after", error.retryAfterSeconds];
  return error.status === 429 || error.status === 503 ? ["retry-after", 1] : undefined;
}

export function send(outgoing: ServerResponse, { status, type, header, text }: Reply): void {
  if (header) outgoing.setHeader(...header);
  const length = Buffer.byteLength(text);
  outgoing.writeHead(status, { "content-type": type, "content-length": length, "cache-control": "no-store" }).end(text);
}

/** The same for a socket that Node has made no response for. Without `keepAliveMs`, it is the connection's last. */
export function onTheWire(reply: Reply, keepAliveMs?: number): string {
  const second = Math.floor(Date.now() / 1000);
  const isUsual = reply.status === 200 && reply.type === JSON_TYPE && !reply.header;
  if (isUsual && (usual.second !== second || usual.keepAliveMs !== keepAliveMs)) {
    usual = { second, keepAliveMs, head: headOf(reply, keepAliveMs, second) };
  }
  const head = isUsual ? usual.head : headOf(reply, keepAliveMs, second);
  return `${head}\r\ncontent-length: ${Buffer.byteLength(reply.text)}\r\n\r\n${reply.text}`;
}

/** Nearly all replies of one second start alike. */
let usual: { second: number; keepAliveMs?: number | undefined; head: string } = { second: 0, head: "" };

function headOf({ status, type, header }: Reply, keepAliveMs: number | undefined, second: number): string {
  return [
    `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ""}`,
    ...(header ? [header.join(": ")] : []),
    `content-type: ${type}`,
    "cache-control: no-store",
    `date: ${new Date(second * 1000).toUTCString()}`,
    ...(keepAliveMs === undefined
      ? ["connection: close"]
      : ["connection: keep-alive", `keep-alive: timeout=${keepAliveMs / 1000}`]),
  ].join("\r\n");
}
