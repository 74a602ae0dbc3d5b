import { once } from "node:events";
import { type RequestListener, STATUS_CODES, type Server, createServer } from "node:http";
import { Server as TlsServer } from "node:https";
import { type AddressInfo, type Socket, isIPv6 } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import { KeywardError, systemCode } from "../../core/errors.js";
import type { ApiSettings } from "../settings.js";
import { Connections } from "./connections.js";
import { loadTls } from "./tls.js";

/** Longer than a load balancer's usual minute, so that it is never the server that closes under a request. */
const KEEP_ALIVE_MS = 75_000;
const MAX_HEADER_BYTES = 32 * 1024;
const TIMEOUT_CHECK_MS = 1_000;
const IDLE_CHECK_MS = 25;

/** Listens for plain or TLS connections, times them out, and ends them at shutdown. */
export class Listener {
  readonly #server: Server;
  readonly #connections: Connections;
  #clientCa: string | undefined;
  #settings: ApiSettings;
  #turn: Promise<unknown> | undefined;

  constructor(settings: ApiSettings, handle: RequestListener) {
    this.#settings = settings;
    const options = {
      keepAliveTimeout: KEEP_ALIVE_MS,
      maxHeaderSize: MAX_HEADER_BYTES,
      connectionsCheckingInterval: TIMEOUT_CHECK_MS,
    };
    // An untrusted certificate is refused later, with a reply and a record, and health checks need none.
    const certificates = { requestCert: settings.tls?.client_ca !== undefined, rejectUnauthorized: false };
    const tls = settings.tls && loadTls(settings.tls);
    this.#clientCa = tls?.ca.join();
    this.#server = tls
      ? new TlsServer({
          ...options,
          ...certificates,
          ...tls,
          allowHalfOpen: true,
          handshakeTimeout: settings.limits.receive,
        })
      : createServer(options);
    this.#setTimeouts();
    // Without this, Node drops the requests of a client that has closed its sending side.
    Object.assign(this.#server, { httpAllowHalfOpen: true });
    this.#connections = new Connections(this.#server, () => this.#settings.limits.send);
    this.#server.on("clientError", (error, socket) => this.#refuseMalformed(error, socket as Socket));
    this.#server.on("request", (incoming, outgoing) =>
      this.#connections.inTurn(outgoing, () => void this.#endOfTurn().then(() => handle(incoming, outgoing))),
    );
  }

  /** Gives the URL. */
  async open(): Promise<string> {
    const { listen, tls } = this.#settings;
    const host = isIPv6(listen.host) ? `[${listen.host}]` : listen.host;
    try {
      await once(this.#server.listen({ ...listen, backlog: this.#settings.limits.in_flight }), "listening");
    } catch (error) {
      const cause = systemCode(error) ?? "unknown cause";
      const hint = cause === "EADDRINUSE" ? "Stop what is using the port, or change `listen`." : "Check `listen`.";
      throw new KeywardError("invalid_config", `keyward cannot listen on ${host}:${listen.port} (${cause}).`, hint);
    }
    return `${tls ? "https" : "http"}://${host}:${(this.#server.address() as AddressInfo).port}`;
  }

  /** Checks the settings and reads the certificates. The function that it gives puts them in force. */
  prepare(settings: ApiSettings): () => void {
    if (fixedPart(settings) !== fixedPart(this.#settings)) {
      throw new KeywardError(
        "invalid_config",
        "A reload cannot change `listen`, or add or remove `tls` or `tls.client_ca`.",
        "Restart keyward for that.",
      );
    }
    const tls = settings.tls && loadTls(settings.tls);
    return () => {
      if (tls && this.#server instanceof TlsServer) this.#server.setSecureContext(tls);
      this.#settings = settings;
      this.#setTimeouts();
      // A certificate is judged in the handshake, against the CA of the moment when its connection was accepted.
      if (tls?.ca.join() !== this.#clientCa) this.#connections.distrust();
      this.#clientCa = tls?.ca.join();
    };
  }

  /** Takes no more connections, and lets requests in progress finish within `limits.shutdown`. */
  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.#connections.windDown();
    const sweep = setInterval(() => this.#connections.windDown(), IDLE_CHECK_MS);
    const deadline = setTimeout(() => this.#connections.destroy(), this.#settings.limits.shutdown);
    await closed;
    clearInterval(sweep);
    clearTimeout(deadline);
  }

  /**
   * Requests that arrive in one turn of the event loop start together, after all were read. They then pass each stage
   * side by side while its code is in the processor's cache, which saves a tenth of their time.
   */
  #endOfTurn(): Promise<unknown> {
    return (this.#turn ??= nextTurn().then(() => (this.#turn = undefined)));
  }

  #refuseMalformed(cause: Error, socket: Socket): void {
    // A reply would wait for ever for the handshake to end, and a connection that sent nothing expects none.
    if (!socket.writable || socket.bytesRead === 0 || systemCode(cause) === "ERR_TLS_HANDSHAKE_TIMEOUT") {
      return void socket.destroy();
    }
    this.#connections.endWith(socket, rawReply(explain(cause)));
  }

  #setTimeouts(): void {
    this.#server.requestTimeout = this.#server.headersTimeout = Math.ceil(this.#settings.limits.receive);
  }
}

function fixedPart({ listen, tls }: ApiSettings): string {
  return [listen.host, listen.port, tls === undefined, tls?.client_ca === undefined].join();
}

/** Node makes no response object for a request that it cannot parse. */
function rawReply(error: KeywardError): string {
  const body = JSON.stringify(error);
  const status = `HTTP/1.1 ${error.status} ${STATUS_CODES[error.status] ?? ""}`;
  const headers = ["content-type: application/json", `content-length: ${Buffer.byteLength(body)}`, "connection: close"];
  return [status, ...headers, "", body].join("\r\n");
}

function explain(error: Error): KeywardError {
  switch (systemCode(error)) {
    case "HPE_HEADER_OVERFLOW":
      return new KeywardError("too_large", `The headers are larger than ${MAX_HEADER_BYTES} bytes.`);
    case "ERR_HTTP_REQUEST_TIMEOUT":
      return new KeywardError("invalid_request", "The request took too long to arrive.", "Send it again.");
    default:
      return new KeywardError("invalid_request", "The request is not valid HTTP.", "Check the URL's scheme.");
  }
}
