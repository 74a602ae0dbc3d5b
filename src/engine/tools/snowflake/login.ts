import { type KeyObject, createPrivateKey } from "node:crypto";
import { credentialText, refuseUnapplied, singleText, soleCredential } from "../credentials.js";
import { configError } from "../errors.js";
import { asText } from "../fields.js";
import { parseHttpUrl } from "../http/request.js";
import { namesAnother } from "../own-address.js";
import { storedName } from "../sql/names.js";
import type { ToolCall } from "../tool.js";

export type SnowflakeAuth =
  | { readonly by: "key"; readonly user: string; readonly key: KeyObject }
  | { readonly by: "password"; readonly user: string; readonly password: string }
  | { readonly by: "token"; readonly token: string; readonly type: string };

export interface SnowflakeLogin {
  readonly origin: string;
  /** As a login names it: in upper case, without the region. */
  readonly account: string;
  readonly auth: SnowflakeAuth;
  readonly context: Readonly<Partial<Record<"warehouse" | "database" | "schema" | "role", string>>>;
  /** The session parameters that the SQL API takes with each statement. */
  readonly parameters: Readonly<Partial<Record<"query_tag" | "timezone", string>>>;
}

type Read = (...names: readonly string[]) => string | undefined;

const DOMAIN = ".snowflakecomputing.com";
const TOKEN_TYPES = ["OAUTH", "PROGRAMMATIC_ACCESS_TOKEN"];
const UNAPPLIED =
  /^(sf_)?(session_parameters|private_key_(file|path)|passcode|proxy|secondary_roles|autocommit|insecure_mode)/;
const AUTHENTICATORS = ["SNOWFLAKE", "SNOWFLAKE_JWT", ...TOKEN_TYPES];

/** Joins a tool's fields with its credential. The playbook may choose anything but the credential's account. */
export function snowflakeLogin(call: Pick<ToolCall, "fields" | "credentials" | "conceal">): SnowflakeLogin {
  const [, credential] = soleCredential(call) ?? [];
  const own = reader((name) => credentialText(credential, name));
  const written = reader((name) => asText(call.fields[name] ?? ""));
  const either: Read = (...names) => written(...names) ?? own(...names);

  refuseUnapplied(credential, UNAPPLIED, []);
  if (written("host", "url") !== undefined) {
    throw configError("A playbook cannot choose Snowflake's `host` or `url`.", "Put it in the credential.");
  }
  const account = accountOf(either("account"));
  if (credential && account !== accountOf(own("account") ?? account)) {
    throw namesAnother(credential.name, "account", "`account`");
  }
  for (const name of ["password", "private_key", "private_key_passphrase", "token"]) {
    const secret = written(name);
    if (secret !== undefined) call.conceal(secret);
  }
  const named = (name: string, fallback?: string): string | undefined => {
    const value = either(name) ?? fallback;
    return value && storedName(value, "snowflake");
  };
  return {
    origin: originOf(account, own),
    account: account.replace(/\..*/, "").toUpperCase(),
    auth: authOf(either, singleText(credential), credential?.type),
    context: {
      warehouse: named("warehouse"),
      database: named("database"),
      schema: named("schema", either("database") && "PUBLIC"),
      role: named("role"),
    },
    parameters: { query_tag: either("query_tag"), timezone: either("timezone") },
  };
}

/** `region`, `protocol` and `port` mean what they do to Snowflake's drivers. */
function originOf(account: string, own: Read): string {
  const region = own("region");
  const isQualified = region === undefined || region === "us-west-2" || account.includes(".");
  const host = own("host") ?? (isQualified ? account : `${account}.${region}`) + DOMAIN;
  const url = parseHttpUrl(own("url") ?? `${own("protocol") ?? "https"}://${host}`);
  url.port ||= own("port") ?? "";
  return url.origin;
}

/** Reads a key with or without `sf_`. An empty value counts as absent. */
function reader(get: (name: string) => string | undefined): Read {
  return (...names) => names.flatMap((name) => [get(`sf_${name}`), get(name)]).find(Boolean);
}

function accountOf(given: string | undefined): string {
  if (given === undefined) {
    throw configError("The tool names no Snowflake account.", "Add `auth` with a credential that has `account`.");
  }
  const account = given.trim().toLowerCase();
  if (/^[\w-]+(\.[\w-]+)*$/.test(account)) return account.endsWith(DOMAIN) ? account.slice(0, -DOMAIN.length) : account;
  throw configError("`account` is not an account identifier.", "Write it as myorg-myaccount or xy12345.eu-west-1.");
}

/** A credential that is one `single` value is a token if its type or the authenticator says so, else the password. */
function authOf(read: Read, single: string | undefined, type: string | undefined): SnowflakeAuth {
  const authenticator = read("authenticator")?.toUpperCase();
  if (authenticator !== undefined && !AUTHENTICATORS.includes(authenticator)) {
    const hint = `Use one of: ${AUTHENTICATORS.join(", ").toLowerCase()}.`;
    throw configError("`authenticator` is not one that keyward can log in with.", hint);
  }
  const tokenType = TOKEN_TYPES.find((known) => known === authenticator);
  const token = read("token", "access_token") ?? (tokenType || type === "bearer" ? single : undefined);
  if (token !== undefined) return { by: "token", token, type: tokenType ?? "OAUTH" };

  const [user, key, password] = [read("user", "username"), read("private_key"), read("password") ?? single];
  if (user !== undefined && key !== undefined)
    return { by: "key", user, key: rsaKey(key, read("private_key_passphrase")) };
  if (user !== undefined && password !== undefined) return { by: "password", user, password };
  throw configError(
    "The tool has no Snowflake login.",
    "Name a credential in `auth` that has `user` with `private_key` or `password`, or else `token`.",
  );
}

function rsaKey(text: string, passphrase: string = ""): KeyObject {
  try {
    const key = text.includes("-----BEGIN")
      ? createPrivateKey({ key: text.replaceAll("\\n", "\n"), passphrase })
      : createPrivateKey({ key: Buffer.from(text, "base64"), format: "der", type: "pkcs8", passphrase });
    if (key.asymmetricKeyType === "rsa" && (key.asymmetricKeyDetails?.modulusLength ?? 0) >= 2048) return key;
  } catch {
    // OpenSSL cannot tell a wrong passphrase from a damaged key.
  }
  throw configError(
    "`private_key` cannot be read as an RSA key of 2048 bits or more.",
    "Give its PEM text, and `private_key_passphrase` if it is encrypted.",
  );
}
