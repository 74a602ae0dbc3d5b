import type { Socket } from "node:net";
import type { RequestHead } from "../../auth/request-head.js";
import { type Reply, onTheWire } from "./reply.js";

const LONGEST_REQUEST = 16 * 1024;
export const FIRST_REQUEST_GRACE_MS = 1_000;
const END_OF_HEAD = "\r\n\r\n";
const HEADER = /^([a-z0-9-]+): ([!-~](?:[ -~]*[!-~])?)$/i;
/** These change where a request ends, or what follows it. */
const UNUSUAL = ["transfer-encoding", "expect", "upgrade", "proxy-connection"];

/** The one POST route that a connection may reach without Node's HTTP server. */
export interface ShortRoute {
  readonly path: string;
  /** Never rejects. */
  answer(arrival: RequestHead, body: Buffer): Promise<Reply>;
}

export interface ShortcutOptions {
  readonly route: ShortRoute;
  /** How long the first request may take to start, and each later one. */
  readonly firstWaitMs: number;
  readonly idleMs: number;
  /** Gives the socket to Node's HTTP server, for good. */
  handOver(): void;
}

interface Head {
  readonly bytes: Buffer;
  readonly arrival: RequestHead;
  readonly bodyLength: number;
}

interface Request {
  readonly bytes: Buffer;
  readonly head: Head;
  readonly body: Buffer;
}

/**
 * Answers a connection's requests for as long as each is to one route, in the plainest HTTP/1.1, and arrives whole and
 * alone. Node's request and response objects cost more than a cached resolve does. It refuses nothing: at the first
 * bytes that are in any way unusual, it gives them and the socket, untouched, to Node's parser.
 */
export class Shortcut {
  readonly #push: Socket["push"];
  /** A client mostly sends the same head again, and often the same body. */
  #last: Request | undefined;
  #answering = false;
  #retired = false;
  /** Arrived while an answer was on its way. */
  #early: Buffer | undefined;
  /** Undefined from a reply until the next check, which saves reading the clock for each. */
  #idleAfter: number | undefined;

  constructor(
    private readonly socket: Socket,
    private readonly options: ShortcutOptions,
  ) {
    this.#idleAfter = Date.now() + options.firstWaitMs;
    socket.on("data", this.#receive).on("end", this.retire).on("error", this.#drop);
    // A stream takes a twentieth of a resolve's time to turn a chunk into an event, so one that is due is taken at once.
    const push = (this.#push = socket.push.bind(socket));
    socket.push = (chunk: Buffer | null): boolean => {
      const isDue = chunk !== null && socket.readableFlowing === true && socket.readableLength === 0;
      return (isDue && this.#take(chunk)) || push(chunk);
    };
  }

  /** Closes the connection, after the reply if a request is in progress. */
  readonly retire = (): void => {
    this.#retired = true;
    if (!this.#answering) this.socket.destroySoon();
  };

  /** Like `retire`, but a new connection's first request may be on its way, and is given a moment. */
  windDown(now: number): void {
    if (this.#last) this.retire();
    else this.#idleAfter = Math.min(this.#idleAfter ?? Infinity, now + FIRST_REQUEST_GRACE_MS);
    this.closeIfIdle(now);
  }

  closeIfIdle(now: number): void {
    this.#idleAfter ??= now + this.options.idleMs;
    if (!this.#answering && now > this.#idleAfter) this.#drop();
  }

  readonly #drop = (): void => void this.socket.destroy();

  readonly #receive = (chunk: Buffer): void => {
    if (this.#answering || this.#retired) {
      this.#early = chunk;
      this.socket.pause();
    } else if (!this.#take(chunk)) this.#handOver(chunk);
  };

  /** Starts to answer, if the chunk is one plain request and the connection is free for it. */
  #take(chunk: Buffer): boolean {
    if (this.#answering || this.#retired) return false;
    const request = (this.#last = this.#last?.bytes.equals(chunk) ? this.#last : this.#read(chunk));
    if (!request) return false;
    this.#answering = true;
    void this.options.route.answer(request.head.arrival, request.body).then(this.#send);
    return true;
  }

  readonly #send = (reply: Reply): void => {
    this.#answering = false;
    this.#idleAfter = undefined;
    const isFlowing = this.socket.write(onTheWire(reply, this.#retired ? undefined : this.options.idleMs));
    if (this.#retired) this.socket.destroySoon();
    // Node knows what to do with a client that sends ahead.
    else if (this.#early) this.#handOver(this.#early);
    else if (!isFlowing) this.socket.pause().once("drain", () => this.socket.resume());
  };

  #read(chunk: Buffer): Request | undefined {
    const head = startsWith(chunk, this.#last?.head) ? this.#last?.head : this.#readHead(chunk);
    if (!head || chunk.length !== head.bytes.length + head.bodyLength) return undefined;
    return { bytes: chunk, head, body: chunk.subarray(head.bytes.length) };
  }

  #readHead(chunk: Buffer): Head | undefined {
    const end = chunk.length <= LONGEST_REQUEST ? chunk.indexOf(END_OF_HEAD) : -1;
    const [requestLine, ...lines] = end < 0 ? [] : chunk.toString("latin1", 0, end).split("\r\n");
    const url = this.options.route.path;
    if (requestLine !== `POST ${url} HTTP/1.1`) return undefined;

    const fields = new Map<string, string>();
    for (const line of lines) {
      const [, name, value] = HEADER.exec(line) ?? [];
      if (name === undefined || value === undefined || fields.has(name.toLowerCase())) return undefined;
      fields.set(name.toLowerCase(), value);
    }
    const length = fields.get("content-length") ?? "";
    const staysOpen = (fields.get("connection") ?? "keep-alive").toLowerCase() === "keep-alive";
    if (!/^\d{1,5}$/.test(length) || !staysOpen || !fields.has("host")) return undefined;
    if (UNUSUAL.some((name) => fields.has(name))) return undefined;
    return {
      bytes: chunk.subarray(0, end + END_OF_HEAD.length),
      arrival: { socket: this.socket, method: "POST", url, headers: Object.fromEntries(fields) },
      bodyLength: Number(length),
    };
  }

  #handOver(unread: Buffer | undefined): void {
    const { socket } = this;
    if (socket.destroyed) return;
    socket.pause().off("data", this.#receive).off("end", this.retire).off("error", this.#drop);
    socket.push = this.#push;
    if (unread) socket.unshift(unread);
    this.options.handOver();
    socket.resume();
  }
}

function startsWith(chunk: Buffer, head: Head | undefined): boolean {
  return head !== undefined && head.bytes.compare(chunk, 0, Math.min(chunk.length, head.bytes.length)) === 0;
}
