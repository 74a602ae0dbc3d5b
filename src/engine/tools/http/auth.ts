import type { Credential } from "../../../core/credential.js";
import { KeywardError } from "../../../core/errors.js";
import { mapValues } from "../../../core/json.js";
import type { TlsFiles } from "../../../core/network/index.js";
import { credentialText, keysOf, requiredText, singleText } from "../credentials.js";
import { configError } from "../errors.js";
import { tlsOf } from "../sockets.js";
import type { ToolCall } from "../tool.js";
import { basicAuthorization } from "./request.js";

type Headers = Record<string, string>;

const TOKEN_KEYS = ["token", "access_token", "bearer_token"] as const;

/** The headers that carry these credentials to `url`. Names are in lower case. */
export function authHeaders(call: Pick<ToolCall, "conceal">, credentials: readonly Credential[], url: URL): Headers {
  const headers = credentials.flatMap((credential) => {
    checkOwnHost(credential, url);
    return Object.entries(headersOf(credential, call));
  });
  const byName = Object.fromEntries(headers.map(([name, value]) => [name.toLowerCase(), value]));
  const [clash] = headers.find(([name, value]) => byName[name.toLowerCase()] !== value) ?? [];
  if (clash === undefined) return byName;
  throw configError(`Two credentials under \`auth\` both set the header \`${clash}\`.`, "Name only one of them.");
}

/** The authority and the client certificate that one of these credentials has. */
export function tlsFilesOf(credentials: readonly Credential[], url: URL): TlsFiles | undefined {
  const [files, another] = credentials
    .filter(({ type }) => type !== "header")
    .flatMap((credential) => tlsOf(credential) ?? []);
  if (another) throw configError("Two credentials under `auth` have TLS settings.", "Keep them in one.");
  if (!files || url.protocol === "https:") return files;
  throw configError("The credential demands TLS, and the URL is not https.", "Use an https:// URL.");
}

function headersOf(credential: Credential, call: Pick<ToolCall, "conceal">): Headers {
  switch (schemeOf(credential)) {
    case "none":
      return {};
    case "bearer":
      return { authorization: `Bearer ${singleText(credential) ?? requiredText(credential, ...TOKEN_KEYS)}` };
    case "basic": {
      const user = requiredText(credential, "username", "user");
      const authorization = basicAuthorization(user, requiredText(credential, "password", "db_password"));
      call.conceal(authorization.slice("Basic ".length));
      return { authorization };
    }
    case "api_key":
      return apiKeyHeader(credential);
    case "header": {
      const { verify_ssl: _, ...headers } = keysOf(credential);
      return mapValues(headers, (secret) => secret.revealText());
    }
    default:
      throw configError(
        `The credential \`${credential.name}\` is of a type that HTTP cannot carry (${credential.type ?? "none"}).`,
        "Give its entry a `type`: bearer, basic, api_key or header.",
      );
  }
}

/** A type that says how a token was obtained, such as `oauth2`, does not say how to send it. Its keys do. */
function schemeOf(credential: Credential): string | undefined {
  const { type } = credential;
  if (type === "bearer_token") return "bearer";
  if (type !== undefined && ["none", "bearer", "basic", "api_key", "header"].includes(type)) return type;
  if ((singleText(credential) ?? credentialText(credential, ...TOKEN_KEYS)) !== undefined) return "bearer";
  if (credentialText(credential, "api_key") !== undefined) return "api_key";
  if (type !== undefined && type !== "tls") return undefined;
  return credentialText(credential, "password") !== undefined ? "basic" : tlsOf(credential) && "none";
}

/** Beside `value`, the key `key` names the header. Alone, it is the secret. */
function apiKeyHeader(credential: Credential): Headers {
  const value = credentialText(credential, "value");
  const name = credentialText(credential, "header", ...(value === undefined ? [] : ["key"])) ?? "X-API-Key";
  return { [name]: value ?? singleText(credential) ?? requiredText(credential, "api_key", "key", "token") };
}

/** A credential that says which service it belongs to goes to no other. */
function checkOwnHost(credential: Credential, url: URL): void {
  if (credential.type === "header") return;
  const own = credentialText(credential, "base_url", "host")?.toLowerCase();
  if (own === undefined) return;
  const matches = own.includes("://")
    ? URL.canParse(own) && new URL(own).origin === url.origin
    : own === url.host || own === url.hostname;
  if (matches) return;
  throw new KeywardError(
    "destination_forbidden",
    `The credential \`${credential.name}\` names its own host, and ${url.origin} is another.`,
    "Call the host that the credential names, or use another credential.",
  );
}
