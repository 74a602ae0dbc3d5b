import { once } from "node:events";
import { type IncomingMessage, type Server, type ServerResponse, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { type JsonObject, parseVerbatim, stringifyJson } from "../../core/json.js";
import { matches } from "./compare.js";
import type { CannedReply } from "./file.js";
import { Replies } from "./replies.js";

/** A client error, so that no rule retries it. */
const NO_REPLY = 418;

/** A loopback server for each origin that has canned replies. It records what it is sent. */
export class CannedHttp {
  /** Each origin, with the one that stands in for it. */
  readonly origins: Record<string, string> = {};
  readonly requests: JsonObject[] = [];
  /** The requests that no reply matched, each as its method and URL. */
  readonly unanswered = new Set<string>();
  readonly #servers: Server[] = [];
  readonly #replies: Replies<CannedReply>;

  private constructor(replies: readonly CannedReply[]) {
    this.#replies = new Replies(replies);
  }

  static async start(replies: readonly CannedReply[]): Promise<CannedHttp> {
    const canned = new CannedHttp(replies);
    for (const origin of new Set(replies.map(({ url }) => new URL(url).origin))) {
      const server = createServer((incoming, outgoing) => {
        canned.#answer(origin, incoming, outgoing).catch(() => outgoing.destroy());
      });
      canned.#servers.push(server);
      await once(server.listen(0, "127.0.0.1").unref(), "listening");
      canned.origins[origin] = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    }
    return canned;
  }

  close(): void {
    for (const server of this.#servers) server.close().closeAllConnections();
  }

  async #answer(origin: string, incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const { method = "GET", headers } = incoming;
    const url = new URL(origin + String(incoming.url));
    const body = await text(incoming);
    const isForm = headers["content-type"]?.includes("x-www-form-urlencoded") ?? false;
    const json = parseVerbatim(body);
    const request: JsonObject = {
      method,
      url: origin + url.pathname,
      query: fieldsOf(url.searchParams),
      ...(json !== undefined && { json }),
      ...(isForm && { form: fieldsOf(new URLSearchParams(body)) }),
      body,
      headers: headers as JsonObject,
    };
    this.requests.push(request);
    const reply = this.#replies.take(
      (each) =>
        matches({ method: each.method ?? method, ...urlParts(each.url) }, request) && matches(each.when ?? {}, request),
    );
    if (!reply) {
      this.unanswered.add(`${method} ${url.href}`);
      outgoing.writeHead(NO_REPLY).end("The test has no canned reply for this request.");
      return;
    }
    if (reply.json !== undefined) outgoing.setHeader("content-type", "application/json");
    outgoing
      .writeHead(reply.status, reply.headers)
      .end(reply.json === undefined ? reply.body : stringifyJson(reply.json));
  }
}

/** A URL as a request is recorded, so that its query is compared field by field. */
export function urlParts(written: string): { url: string; query: JsonObject } {
  const url = URL.parse(written);
  return url ? { url: url.origin + url.pathname, query: fieldsOf(url.searchParams) } : { url: written, query: {} };
}

/** A name that is repeated has a list. */
function fieldsOf(parameters: URLSearchParams): JsonObject {
  return Object.fromEntries(
    [...new Set(parameters.keys())].map((name) => {
      const values = parameters.getAll(name);
      return [name, values.length > 1 ? values : parameters.get(name)];
    }),
  );
}
