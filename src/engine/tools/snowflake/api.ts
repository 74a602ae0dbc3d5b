import { createHash, createPublicKey } from "node:crypto";
import { SignJWT } from "jose";
import * as z from "zod";
import { type Json, isObject, parseJson, stringifyJson } from "../../../core/json.js";
import { failure } from "../../machine/outcome.js";
import { ToolError, toolError } from "../errors.js";
import { type ToolHttpResponse, type Requester, sendRequest } from "../http/request.js";
import { badReply, statusFailure } from "../http/response.js";
import { kindOfState } from "../sql/state.js";
import type { ToolCall } from "../tool.js";
import type { SnowflakeAuth, SnowflakeLogin } from "./login.js";

type Headers = Readonly<Record<string, string>>;

/** A signed key and a session both last an hour. */
const RENEW_AFTER_MS = 50 * 60_000;
/** Snowflake holds a request for up to 45 seconds, and a partition may be large. */
const REQUEST_TIMEOUT_MS = 300_000;

const loginReply = z.object({
  data: z.object({ token: z.string().nullish() }).nullish(),
  code: z.string().nullish(),
  message: z.string().nullish(),
});

/** Requests to one account under one login. */
export class SnowflakeApi {
  #authorized: { readonly headers: Headers; readonly at: number } | undefined;

  constructor(
    private readonly call: Omit<Requester, "signal"> & Pick<ToolCall, "conceal">,
    private readonly login: SnowflakeLogin,
  ) {}

  /** The login headers, renewed before they expire. */
  async authorized(signal: AbortSignal): Promise<Headers> {
    if (!this.#authorized || Date.now() - this.#authorized.at > RENEW_AFTER_MS) {
      this.#authorized = { at: Date.now(), headers: await this.#authorize(signal) };
    }
    return this.#authorized.headers;
  }

  async send(signal: AbortSignal, path: string, body?: object): Promise<ToolHttpResponse> {
    return this.#request(signal, path, body, await this.authorized(signal));
  }

  /** Only a password opens a session. */
  async logOut(signal: AbortSignal): Promise<void> {
    if (this.#authorized && this.login.auth.by === "password") await this.send(signal, "/session?delete=true", {});
  }

  #request(
    signal: AbortSignal,
    path: string,
    body: object | undefined,
    headers: Headers = {},
  ): Promise<ToolHttpResponse> {
    return sendRequest(
      { ...this.call, signal },
      {
        url: this.login.origin + path,
        method: body ? "POST" : "GET",
        headers: { accept: "application/json", "content-type": "application/json", ...headers },
        body: body && stringifyJson(body),
        timeoutMs: REQUEST_TIMEOUT_MS,
        // A redirect would carry the password in the body with it.
        followRedirects: false,
      },
    );
  }

  async #authorize(signal: AbortSignal): Promise<Headers> {
    const { auth, account } = this.login;
    if (auth.by === "token") return bearer(auth.token, auth.type);
    const token = auth.by === "key" ? await signKey(account, auth) : await this.#logIn(signal, auth);
    this.call.conceal(token);
    return auth.by === "key" ? bearer(token, "KEYPAIR_JWT") : { authorization: `Snowflake Token="${token}"` };
  }

  async #logIn(signal: AbortSignal, { user, password }: SnowflakeAuth & { by: "password" }): Promise<string> {
    const data = { ACCOUNT_NAME: this.login.account, LOGIN_NAME: user, PASSWORD: password };
    const reply = readReply(loginReply, await this.#request(signal, "/session/v1/login-request", { data }));
    if (reply.data?.token) return reply.data.token;
    throw toolError(
      "auth",
      `SF_${reply.code ?? "LOGIN"}`,
      `Snowflake refused the login: ${reply.message ?? "it gave no reason."}`,
      "Check the user and password. Where a second factor is required, use a key pair or a token.",
    );
  }
}

/** The body of a successful response. Any other is thrown, classified. */
export function readReply<T>(schema: z.ZodType<T>, response: ToolHttpResponse): T {
  const body = parseJson(response.body.toString());
  const error = errorOf(response, body);
  if (error) throw error;
  const { data } = schema.safeParse(body);
  if (data !== undefined) return data;
  throw badReply(response, "one of Snowflake's", "Check the credential's account, and any proxy on the way.");
}

/** A statement that ran and failed. The login and the connection still work. */
export class StatementError extends ToolError {}

function errorOf(response: ToolHttpResponse, body: Json | undefined): ToolError | undefined {
  const refusal = statusFailure(response);
  if (!refusal) return undefined;
  const field = (key: string): string | undefined =>
    isObject(body) && typeof body[key] === "string" ? body[key] : undefined;
  const [message, code, state = "XX000"] = [field("message"), field("code"), field("sqlState")];
  if (![408, 422].includes(response.status) || code === undefined) {
    return new ToolError({ ...refusal, message: [refusal.message, message].join(" ").trim() });
  }
  const kind = response.status === 408 ? "db_timeout" : kindOfState(state);
  return new StatementError(failure(kind, `SF_${code}`, `${message ?? "The statement failed."} (SQLSTATE ${state})`));
}

function bearer(token: string, type: string): Headers {
  return { authorization: `Bearer ${token}`, "x-snowflake-authorization-token-type": type };
}

function signKey(account: string, { user, key }: SnowflakeAuth & { by: "key" }): Promise<string> {
  const publicKey = createPublicKey(key).export({ type: "spki", format: "der" });
  const subject = `${account}.${user.toUpperCase()}`;
  return new SignJWT()
    .setProtectedHeader({ alg: "RS256", typ: "JWT" })
    .setIssuer(`${subject}.SHA256:${createHash("sha256").update(publicKey).digest("base64")}`)
    .setSubject(subject)
    .setIssuedAt()
    .setExpirationTime("59m")
    .sign(key);
}
