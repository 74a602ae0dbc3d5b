import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { untilAborted } from "../../../core/http-exchange.js";
import { type Json, stringifyJson } from "../../../core/json.js";
import { retry } from "../../../core/retry.js";
import { ToolError, toolError } from "../errors.js";
import type { ToolHttpResponse } from "../http/request.js";
import { statusFailure } from "../http/response.js";
import type { ToolCall } from "../tool.js";
import { SnowflakeApi, StatementError, readReply } from "./api.js";
import { type SnowflakeLogin, snowflakeLogin } from "./login.js";
import { bindingsOf } from "./values.js";

const STATEMENTS = "/api/v2/statements";
const FIRST_POLL_MS = 20;
const LONGEST_POLL_MS = 2_000;
const PAUSES = { pauseMs: 200, maxPauseMs: 10_000 };
const SUBMIT_ATTEMPTS = 5;
/** For the requests that cancel and log out after the call has been aborted. */
export const CLEANUP_TIMEOUT_MS = 5_000;
/** The database of the login may be the one that does not exist yet. */
const DATABASE_DDL = /^(create|drop)\s+(or\s+replace\s+)?(transient\s+)?database\b/i;

const handle = z.string().regex(/^[\w-]+$/);
const rows = z.array(z.array(z.string().nullable()));
const column = z.object({
  name: z.string(),
  type: z.string().toLowerCase(),
  precision: z.int().nullish(),
  scale: z.int().nullish(),
});
const accepted = z.object({ statementHandle: handle });
const partition = z.object({ data: rows });
const resultSet = accepted.extend({
  statementHandles: z.array(handle).optional(),
  resultSetMetaData: z.object({
    numRows: z.int(),
    rowType: z.array(column),
    partitionInfo: z.array(z.unknown()).default([]),
  }),
  data: rows.default([]),
  stats: z.record(z.string(), z.unknown()).optional(),
});

export type ResultSet = z.output<typeof resultSet>;
export type SnowflakeColumn = z.output<typeof column>;

export interface SnowflakeStatement {
  readonly sql: string;
  readonly params?: readonly Json[];
  /** How many statements `sql` holds. They share one session. */
  readonly count?: number;
}

/** Runs `work` under one login. Under the same `call.key`, Snowflake does not run again a statement that has succeeded. */
export async function withSnowflake<T>(call: ToolCall, work: (session: SnowflakeSession) => Promise<T>): Promise<T> {
  const login = snowflakeLogin(call);
  const api = new SnowflakeApi(call, login);
  try {
    return await work(new SnowflakeSession(api, login, call));
  } finally {
    await api.logOut(AbortSignal.timeout(CLEANUP_TIMEOUT_MS)).catch(() => undefined);
  }
}

export class SnowflakeSession {
  #submitted = 0;

  constructor(
    private readonly api: SnowflakeApi,
    private readonly login: Pick<SnowflakeLogin, "context" | "parameters">,
    private readonly call: Pick<ToolCall, "signal" | "key" | "recordedAt">,
  ) {}

  /** Submits a statement and waits for it. One that is given up on is cancelled. */
  async execute(
    { sql, params = [], count = 1 }: SnowflakeStatement,
    signal: AbortSignal = this.call.signal,
  ): Promise<ResultSet> {
    await this.api.authorized(signal);
    signal.throwIfAborted();
    const body = {
      statement: sql,
      ...this.login.context,
      ...(DATABASE_DDL.test(sql) && { database: undefined, schema: undefined }),
      ...(params.length > 0 && { bindings: bindingsOf(params) }),
      parameters: { ...this.login.parameters, MULTI_STATEMENT_COUNT: String(count) },
    };
    const path = `${STATEMENTS}?async=true&retry=true&requestId=${this.#requestId(body)}`;
    // The submission outlives the signal for a moment, since only its reply names the statement to cancel.
    const grace = new AbortController();
    const submitted = this.#submit(path, body, signal, grace.signal);
    try {
      return await this.#finished(await untilAborted(submitted, signal), signal);
    } catch (error) {
      if (!(error instanceof StatementError)) await this.#cancel(submitted, grace);
      throw error;
    }
  }

  /** The result of one of the statements of a request that held several. */
  async resultOf(statementHandle: string): Promise<ResultSet> {
    return this.#finished(await this.#read(statementHandle), this.call.signal);
  }

  /** The rows of a result, one partition at a time. */
  async *partitions({ statementHandle, resultSetMetaData, data }: ResultSet): AsyncGenerator<ResultSet["data"]> {
    yield data;
    let received = data.length;
    for (let index = 1; index < resultSetMetaData.partitionInfo.length; index++) {
      const next = readReply(partition, await this.#read(`${statementHandle}?partition=${index}`));
      received += next.data.length;
      yield next.data;
    }
    if (received === resultSetMetaData.numRows) return;
    const message = `Snowflake announced ${resultSetMetaData.numRows} rows and sent ${received}.`;
    throw toolError("server_error", "INCOMPLETE_RESULT", message, "Run the query again.");
  }

  async #finished(first: ToolHttpResponse, signal: AbortSignal): Promise<ResultSet> {
    let response = first;
    for (let delay = FIRST_POLL_MS; response.status === 202; delay = Math.min(delay * 1.5, LONGEST_POLL_MS)) {
      await sleep(delay, undefined, { signal });
      response = await this.#read(readReply(accepted, first).statementHandle, signal);
    }
    return readReply(resultSet, response);
  }

  /** A submission may be repeated, because it carries its `requestId`. One with a Retry-After is left to the playbook. */
  #submit(path: string, body: object, signal: AbortSignal, inFlight: AbortSignal): Promise<ToolHttpResponse> {
    const retryIf = (error: unknown): boolean =>
      error instanceof ToolError && isTransient(error.failure.status) && retryAfterMs(error) === undefined;
    return retry(() => this.#send(inFlight, path, body), { ...PAUSES, attempts: SUBMIT_ATTEMPTS, retryIf, signal });
  }

  /** The statement runs on while Snowflake cannot be asked about it, so a read is repeated until the call's deadline. */
  #read(path: string, signal: AbortSignal = this.call.signal): Promise<ToolHttpResponse> {
    const retryIf = (error: unknown): boolean =>
      error instanceof ToolError && error.failure.retryable && !signal.aborted;
    return retry(() => this.#send(signal, `${STATEMENTS}/${path}`), { ...PAUSES, retryIf, retryAfterMs, signal });
  }

  async #send(signal: AbortSignal, path: string, body?: object): Promise<ToolHttpResponse> {
    const response = await this.api.send(signal, path, body);
    const failed = isTransient(response.status) ? statusFailure(response) : undefined;
    if (failed) throw new ToolError(failed);
    return response;
  }

  async #cancel(submitted: Promise<ToolHttpResponse>, grace: AbortController): Promise<void> {
    const timer = setTimeout(() => grace.abort(), CLEANUP_TIMEOUT_MS);
    await submitted
      .then((reply) =>
        this.api.send(grace.signal, `${STATEMENTS}/${readReply(accepted, reply).statementHandle}/cancel`, {}),
      )
      .catch(() => undefined);
    clearTimeout(timer);
  }

  #requestId(body: object): string {
    const { key, recordedAt } = this.call;
    const digest = createHash("sha256")
      .update(stringifyJson([key, recordedAt, this.#submitted++, body]))
      .digest("hex");
    return digest.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, "$1-$2-4$3-8$4-$5");
  }
}

function isTransient(status: number = 0): boolean {
  return status === 429 || status >= 500;
}

function retryAfterMs(error: unknown): number | undefined {
  const seconds = error instanceof ToolError ? error.failure.details?.retry_after : undefined;
  return typeof seconds === "number" ? seconds * 1_000 : undefined;
}
