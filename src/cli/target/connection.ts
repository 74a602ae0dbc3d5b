import { type SendOptions, ServerUnreachable, Transport } from "../../client/transport.js";
import { processEnvironment } from "../../config/process.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import type { Json } from "../../core/json.js";
import { Network } from "../../core/network/index.js";
import { retry } from "../../core/retry.js";
import { readText } from "../files.js";

const RETRY_FOR_MS = 3_000;

export interface ServerConnection {
  /** Sent once, for a request that changes something. */
  send<T>(path: string, options: SendOptions): Promise<T>;
  /** Tried again for a while, when the server is unreachable or busy. */
  read<T>(path: string, options?: SendOptions & { readonly retryForMs?: number }): Promise<T>;
  stream(path: string, options: SendOptions): AsyncGenerator<Json>;
  bytes(path: string): AsyncGenerator<Uint8Array>;
  /** Aborted when the command ends. */
  readonly closed: AbortSignal;
}

/** Connects as the client that the environment describes, for the length of one command. */
export async function withServer<T>(url: string, use: (server: ServerConnection) => Promise<T>): Promise<T> {
  const { fetch } = await import("undici");
  const [ca, cert, key] = await Promise.all(
    ["KEYWARD_CA", "KEYWARD_CLIENT_CERT", "KEYWARD_CLIENT_KEY"].map(fileNamedBy),
  );
  if (cert === undefined && !(await token())) {
    const hint = "Set KEYWARD_TOKEN, or KEYWARD_TOKEN_FILE. To use a local store, give --config or unset KEYWARD_URL.";
    throw new KeywardError("invalid_config", `There is no token for the server at ${url}.`, hint);
  }
  const pool = await new Network(processEnvironment()).dispatcher({ ca, cert, key: key ?? cert });
  // The transport has its own time limits.
  const dispatcher = pool.compose(
    (dispatch) => (request, handler) => dispatch({ ...request, headersTimeout: 0 }, handler),
  );
  const transport = new Transport({
    url,
    token,
    allowHttp: processEnvironment().KEYWARD_ALLOW_HTTP?.trim().toLowerCase() === "true",
    fetch: ((target: string, init: object) => fetch(target, { ...init, dispatcher })) as typeof globalThis.fetch,
  });
  const ended = new AbortController();
  const send = <Reply>(path: string, options: SendOptions): Promise<Reply> =>
    transport.json(path, options) as Promise<Reply>;
  try {
    return await use({
      send,
      read: (path, { retryForMs: withinMs = RETRY_FOR_MS, signal = ended.signal, ...options } = {}) =>
        retry(() => send(path, { ...options, signal }), {
          retryIf: isBusyOrAway,
          withinMs,
          pauseMs: 200,
          maxPauseMs: 1_000,
          signal,
        }),
      stream: (path, options) => transport.stream(path, options),
      bytes: (path) => transport.bytes(path),
      closed: ended.signal,
    });
  } finally {
    ended.abort();
    await pool.destroy();
  }
}

/** Read for each request, since Kubernetes rotates a projected token. */
async function token(): Promise<string | undefined> {
  return processEnvironment().KEYWARD_TOKEN?.trim() || (await fileNamedBy("KEYWARD_TOKEN_FILE"))?.trim();
}

async function fileNamedBy(variable: string): Promise<string | undefined> {
  const file = processEnvironment()[variable];
  if (!file) return undefined;
  return readText(file).catch((error: unknown) => Promise.reject(asKeywardError(error).at(variable)));
}

function isBusyOrAway(error: unknown): boolean {
  return error instanceof ServerUnreachable || (error instanceof KeywardError && [429, 503].includes(error.status));
}

/** A query string. A list is joined with commas. */
export function query(values: object): string {
  const given = Object.entries(values).filter(([, value]) => value !== undefined);
  return `?${new URLSearchParams(given.map(([key, value]): [string, string] => [key, String(value)])).toString()}`;
}
