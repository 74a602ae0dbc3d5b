import { createHash, generateKeyPairSync, randomUUID } from "node:crypto";
import { gzipSync } from "node:zlib";
import { jwtVerify } from "jose";
import { exactNumber } from "../../../src/core/json.js";
import type { Received } from "../http.js";
import { answer, bearerOf, startFake } from "./server.js";

export interface SnowflakeResult {
  rowType: { name: string; type: string; precision?: number; scale?: number }[];
  rows: (string | null)[][];
  stats?: object;
}

/** Runs one statement. What it throws is the statement's failure, and may have `code`, `sqlState` and `status`. */
export type Warehouse = (sql: string, values: (string | null)[]) => SnowflakeResult | Promise<SnowflakeResult>;

export const snowflakeKeys = generateKeyPairSync("rsa", { modulusLength: 2048 });
const PARTITION_ROWS = 100;
const SESSION_ONLY = /^(USE|BEGIN$|COMMIT|SET)/i;

/** Snowflake's SQL API for the account ACME and its user APP, whose password or token is `secret`. */
export async function startSnowflake(secret: string, warehouse: Warehouse) {
  const sessions = new Set<string>();
  const handles = new Map<string, string>();
  const states = new Map<string, { result?: SnowflakeResult; parts?: string[]; error?: any }>();
  const submitted: any[] = [];

  async function isAuthorized(request: Received) {
    const token = bearerOf(request) ?? "";
    const type = request.headers["x-snowflake-authorization-token-type"];
    if (type === undefined) return sessions.has(/^Snowflake Token="(.*)"$/.exec(token)?.[1] ?? "");
    if (type !== "KEYPAIR_JWT") return token === secret;
    const fingerprint = createHash("sha256").update(snowflakeKeys.publicKey.export({ type: "spki", format: "der" }));
    const claims = {
      subject: "ACME.APP",
      issuer: `ACME.APP.SHA256:${fingerprint.digest("base64")}`,
      maxTokenAge: 3600,
    };
    return jwtVerify(token, snowflakeKeys.publicKey, claims).then(Boolean, () => false);
  }

  async function execute({ statement, bindings = {}, parameters }: any) {
    const values = Object.values<any>(bindings).map(({ value }) => value);
    if (parameters.MULTI_STATEMENT_COUNT === "1") {
      if (SESSION_ONLY.test(statement)) throw Object.assign(new Error("Not supported by SQL API."), { code: "391911" });
      return { result: await warehouse(statement, values) };
    }
    const parts = [];
    for (const sql of statement.split(";\n")) {
      parts.push(randomUUID());
      states.set(parts.at(-1)!, { result: await warehouse(sql, []) });
    }
    return { parts, result: { rowType: [{ name: "multiple statement execution", type: "text" }], rows: [["Done."]] } };
  }

  function submit(requestId: string, body: any) {
    const statementHandle = randomUUID();
    handles.set(requestId, statementHandle);
    states.set(statementHandle, {});
    submitted.push(body);
    void execute(body)
      .catch((error) => ({ error }))
      .then((state) => states.set(statementHandle, state));
    return statementHandle;
  }

  const server = await startFake(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://snowflake");
    if (pathname === "/session/v1/login-request") {
      const { ACCOUNT_NAME, LOGIN_NAME, PASSWORD } = JSON.parse(request.body).data;
      if (`${ACCOUNT_NAME} ${LOGIN_NAME} ${PASSWORD}` !== `ACME app ${secret}`) {
        return { success: false, code: "390100", message: "Incorrect username or password was specified.", data: {} };
      }
      const token = `session-${randomUUID()}`;
      sessions.add(token);
      return { success: true, code: null, message: null, data: { token } };
    }
    if (!(await isAuthorized(request))) return answer(response, 401, { code: "390144", message: "Invalid token." });
    if (pathname === "/session") return { success: sessions.delete(request.headers.authorization!.split('"')[1]!) };
    if (pathname === "/api/v2/statements") {
      const id = searchParams.get("requestId")!;
      return answer(response, 202, { statementHandle: handles.get(id) ?? submit(id, JSON.parse(request.body)) });
    }

    const [statementHandle = "", action] = pathname.split("/").slice(4);
    if (action === "cancel") {
      states.set(statementHandle, { error: { code: "000604", sqlState: "57014", message: "SQL execution canceled" } });
      return { statementHandle };
    }
    const { result, parts, error } = states.get(statementHandle)!;
    if (error) {
      const { status = 422, code = "100038", sqlState = "22018", message } = error;
      return answer(response, status, { code, sqlState, message, statementHandle });
    }
    if (!result) return answer(response, 202, { code: "333334", statementHandle });
    const { rowType, rows, stats } = result;
    const index = Number(searchParams.get("partition"));
    const data = rows.slice(index * PARTITION_ROWS, (index + 1) * PARTITION_ROWS);
    if (index > 0)
      return response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(JSON.stringify({ data })));
    const partitionInfo = Array.from({ length: Math.ceil(rows.length / PARTITION_ROWS) }, () => ({}));
    const resultSetMetaData = { numRows: rows.length, format: "jsonv2", rowType, partitionInfo };
    return { code: "090001", statementHandle, statementHandles: parts, resultSetMetaData, data, stats };
  });
  return {
    ...server,
    sessions,
    submitted,
    login: { account: "acme.eu-west-1", url: server.url, user: "app", password: secret },
    isRunning: () => [...states.values()].some(({ result, error }) => !result && !error),
  };
}

/** Each type as the SQL API spells it, and as a step's result has it. */
export const SNOWFLAKE_SAMPLES = [
  ["big", "fixed", "9007199254740993", 9007199254740993n],
  ["price", "fixed", "100.50", exactNumber("100.50")],
  ["fine", "fixed", "0.12345678901234567890123", "0.12345678901234567890123"],
  ["low", "real", "-inf", "-Infinity"],
  ["yes", "boolean", "true", true],
  ["bytes", "binary", "00FF", "AP8="],
  ["day", "date", "-1", "1969-12-31"],
  ["clock", "time", "82919.000000000", "23:01:59"],
  ["early", "timestamp_ntz", "-1.250000000", "1969-12-31T23:59:58.75"],
  ["exact", "timestamp_ltz", "1611871777.123456789", "2021-01-28T22:09:37.123456789+00:00"],
  ["zoned", "timestamp_tz", "1616173619.000000000 1110", "2021-03-19T11:36:59-05:30"],
  ["list", "array", '[\n 9007199254740993,\n undefined,\n "undefined"\n]', [9007199254740993n, null, "undefined"]],
  ["nothing", "text", null, null],
] as const;

export const SNOWFLAKE_SAMPLE_RESULT: SnowflakeResult = {
  rowType: SNOWFLAKE_SAMPLES.map(([name, type]) => ({ name, type })),
  rows: [SNOWFLAKE_SAMPLES.map(([, , cell]) => cell)],
};
