import type { Credential } from "../../../core/credential.js";
import { isObject, parseJson } from "../../../core/json.js";
import type { Failure } from "../../machine/outcome.js";
import { accessToken, credentialText } from "../credentials.js";
import { configError } from "../errors.js";
import { type ToolHttpResponse, parseHttpUrl } from "../http/request.js";
import { statusFailure } from "../http/response.js";
import { addressOf } from "../own-address.js";

export const STORAGE_ENDPOINT = "https://storage.googleapis.com";
const ENDPOINT_KEYS = ["endpoint", "endpoint_url", "api_endpoint"] as const;
const LONGEST_REASON = 300;

/** One of Google's REST services, and the login for it. */
export interface GoogleApi {
  /** Without a slash at its end. */
  readonly base: string;
  readonly headers: Readonly<Record<string, string>>;
}

export function googleApi(
  credential: Credential | undefined,
  writtenEndpoint: string | undefined,
  defaultEndpoint: string,
): GoogleApi {
  const token = accessToken(credential);
  if (credential && token === undefined && credentialText(credential, ...ENDPOINT_KEYS) === undefined) {
    throw configError(
      `The credential \`${credential.name}\` holds no Google access token.`,
      "Give a Google key's entry `type: google_service_account`, or name one that has `access_token`. HMAC keys do not work here.",
    );
  }
  const endpoint = addressOf(credential, ENDPOINT_KEYS, writtenEndpoint) ?? defaultEndpoint;
  // A bare `host:port` is how an emulator is named, and one takes no token.
  const scheme = token === undefined ? "http" : "https";
  const url = parseHttpUrl(endpoint.includes("://") ? endpoint : `${scheme}://${endpoint}`);
  return {
    base: url.origin + url.pathname.replace(/\/$/, ""),
    headers: token === undefined ? {} : { authorization: `Bearer ${token.trim()}` },
  };
}

/** Undefined for a 2xx status. It adds Google's reason, which names the missing permission or resource. */
export function googleFailure(response: ToolHttpResponse): Failure | undefined {
  const failed = statusFailure(response);
  if (!failed) return undefined;
  const body = parseJson(response.body.toString());
  const reason = isObject(body) && isObject(body.error) ? body.error.message : undefined;
  // A reason is never cut short, since part of a secret would escape the masker.
  const isShown = typeof reason === "string" && reason.length <= LONGEST_REASON;
  return {
    ...failed,
    ...(isShown && { message: `${failed.message} ${reason}` }),
    ...(failed.kind === "not_found" && { hint: "Check the name, and that it exists." }),
  };
}
