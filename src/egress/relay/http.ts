import { once } from "node:events";
import { Agent, type IncomingMessage, type ServerResponse, createServer, request as sendRequest } from "node:http";
import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import { destinationOf } from "../../core/destination.js";
import { bareHost } from "../guard.js";
import type { WithheldCredential } from "../placeholders.js";
import { findSignature, signAgain } from "./aws.js";
import { type InterceptedConnection, describeFailure } from "./connection.js";
import { headersOf, passReply, without } from "./http-reply.js";
import { ReplyCleaner } from "./reply-cleaner.js";
import { hostAndPort } from "./routes.js";
import { acceptTls, startTls } from "./sockets.js";
import { type Header, substitute } from "./substitute.js";

const MAX_HEADER_BYTES = 256 * 1024;

/** Reads code's requests, puts values in, and passes them on over the one connection that was dialled for it. */
export async function relayHttp(connection: InterceptedConnection, overTls: boolean): Promise<void> {
  const client = overTls
    ? acceptTls(connection.client, await connection.secureContext(), ["http/1.1"])
    : connection.client;
  const relay = new HttpRelay(connection, client);
  const options = { maxHeaderSize: MAX_HEADER_BYTES, keepAliveTimeout: 0, requireHostHeader: false };
  createServer(options, (request, response) => relay.enqueue(request, response)).emit("connection", client);
  client.resume();
}

class HttpRelay {
  readonly #agent = new Agent({ keepAlive: true, maxSockets: 1 });
  #server: Promise<Socket> | undefined;
  /** Requests are passed on one at a time, even if the client sends several at once. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly connection: InterceptedConnection,
    private readonly client: Socket,
  ) {
    // Each connection ends with the other, as a direct one would, so a client's own retry rules still hold.
    client.once("close", () => connection.server.destroy());
    connection.server.once("close", () => void this.#queue.then(() => client.destroySoon()));
  }

  enqueue(request: IncomingMessage, response: ServerResponse): void {
    response.sendDate = false;
    this.#queue = this.#queue
      .then(() => this.#exchange(request, response))
      .catch((error: unknown) => this.#fail(error, response));
  }

  async #exchange(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = "GET", url = "/" } = request;
    const server = await (this.#server ??= this.#openServer());
    const destination = this.#destinationOf(request);
    const credentials = destination ? this.connection.credentialsFor(destination) : [];
    const signature = findSignature(request.headers.authorization, credentials);

    // Node has answered `Expect` already, and neither an upgraded connection nor a transfer coding could be cleaned.
    const dropped = ["expect", "upgrade", "te", "http2-settings", ...(signature ? ["authorization"] : [])];
    const written = without(headersOf(request), ...dropped);
    const { target, used, ...filled } = substitute({ target: url, headers: written }, credentials);
    let headers: readonly Header[] = filled.headers;
    let body: Buffer | undefined;
    // S3 compresses nothing itself: an object that it calls compressed was stored so, and its bytes are the data.
    const keepEncoding = signature?.service === "s3";
    if (!keepEncoding && (signature || !cleanerOf(credentials).isEmpty)) {
      headers = [...without(headers, "accept-encoding"), ["Accept-Encoding", "identity"]];
    }
    if (signature && destination) {
      used.add(signature.credential);
      const head = { method, origin: destination.origin, target, headers };
      ({ headers, body } = await signAgain(signature, head, request));
    }
    if (destination) await Promise.all([...used].map((credential) => credential.authorize(destination, this.client)));

    if (!server.writable) return void this.client.destroy();
    // Raw headers keep their spelling, order and repeats. Node's types do not know that form.
    const options = { agent: this.#agent, method, path: target, headers: headers.flat() as never, setHost: false };
    const outgoing = sendRequest({ ...options, maxHeaderSize: MAX_HEADER_BYTES }).on("error", () => undefined);
    // The socket was paused to look at the client's first bytes.
    outgoing.once("socket", (socket) => socket.resume());
    if (body) outgoing.end(body);
    else request.pipe(outgoing);
    const [reply] = (await once(outgoing, "response").catch(() => [])) as [IncomingMessage?];
    if (!reply) return void this.client.destroy();
    // The client must not be told that it may use a connection again which is about to close.
    response.shouldKeepAlive &&= outgoing.shouldKeepAlive;
    await passReply(reply, response, cleanerOf(credentials), keepEncoding);
  }

  /** TLS is verified for the name that the client asked for, before anything is recorded or sent. */
  async #openServer(): Promise<Socket> {
    const { server, route, trust } = this.connection;
    const usesTls = route.standIn ? route.standIn.protocol === "https:" : this.client instanceof TLSSocket;
    const host = route.standIn ? bareHost(route.standIn.hostname) : this.#tlsName;
    const socket = usesTls ? await startTls(server, host, { secureContext: trust.secureContext() }) : server;
    socket.allowHalfOpen = false;
    // The agent takes the socket at the first request, and reads from it from then on.
    return Object.assign(this.#agent, { createConnection: () => socket }).createConnection();
  }

  /** A client that dials an address sends no name. */
  get #tlsName(): string {
    const { servername } = this.client as { servername?: string | false };
    return servername ? servername.toLowerCase().replace(/\.$/, "") : (this.connection.route.hosts.at(-1) ?? "");
  }

  /** Defined only where `Host`, the TLS name and the dialled address all name the same place. */
  #destinationOf({ url, headersDistinct }: IncomingMessage): URL | undefined {
    const overTls = this.client instanceof TLSSocket;
    const [written = "", another] = headersDistinct.host ?? [];
    const isPlain = another === undefined && /^[\w.:[\]-]+$/.test(written) && url?.startsWith("/");
    const destination = isPlain ? URL.parse(`${overTls ? "https" : "http"}://${written}`) : null;
    if (!destination) return undefined;
    const { hosts, port } = this.connection.route;
    const named = destinationOf(destination);
    const host = bareHost(named.host);
    return Number(named.port) === port && hosts.includes(host) && (!overTls || host === this.#tlsName)
      ? destination
      : undefined;
  }

  #fail(error: unknown, response: ServerResponse): void {
    if (response.headersSent || this.client.destroyed) return void this.client.destroy();
    const { hosts, port } = this.connection.route;
    const problem = describeFailure(error, hostAndPort(hosts[0], port));
    this.connection.report(problem);
    response.writeHead(502, { "Content-Type": "text/plain", Connection: "close" }).end(`keyward: ${problem}\n`);
  }
}

/** A server may repeat a value in its reply to a later request, so every value that the call has sent is looked for. */
function cleanerOf(credentials: readonly WithheldCredential[]): ReplyCleaner {
  return new ReplyCleaner(credentials.flatMap(({ sentForms }) => [...sentForms]));
}
