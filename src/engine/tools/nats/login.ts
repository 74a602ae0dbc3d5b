import { unescape } from "node:querystring";
import { type Authenticator, credsAuthenticator, nkeyAuthenticator } from "@nats-io/transport-node";
import * as z from "zod";
import type { Credential } from "../../../core/credential.js";
import type { TlsFiles } from "../../../core/network/index.js";
import { credentialText, refuseUnapplied, singleText, soleCredential } from "../credentials.js";
import { configError } from "../errors.js";
import { parseFields, text } from "../fields.js";
import { addressOf } from "../own-address.js";
import { declinesTls, parseServers, tlsOf, withCheckedAuthority } from "../sockets.js";
import type { ToolCall } from "../tool.js";

const DEFAULT_PORT = 4222;
const URL_KEYS = ["url", "nats_url", "servers"] as const;

export interface NatsLogin {
  /** Each as `nats://host:port`, to be tried in order. */
  readonly servers: readonly URL[];
  /** Present when the connection must be encrypted. */
  readonly tls: TlsFiles | undefined;
  /** It must also be encrypted if it leaves this machine. */
  readonly needsTlsOffHost: boolean;
  readonly auth: { user?: string; pass?: string; token?: string; authenticator?: Authenticator };
}

const schema = z.object({
  url: z.string().optional(),
  user: text.optional(),
  password: text.optional(),
  token: text.optional(),
});

export function natsLogin(call: ToolCall): NatsLogin {
  const written = parseFields(schema, call.fields);
  const credential = soleCredential(call)?.[1];
  const read = (...names: string[]): string | undefined =>
    credentialText(credential, ...names.flatMap((name) => [name, `nats_${name}`]));
  refuseUnapplied(
    credential,
    /^(nats_)?(jwt|seed|nkey|creds_file|user_credentials|inbox_prefix|(js_)?domain|port)$/,
    [],
  );
  // A credential of one value is a URL or a token.
  const single = singleText(credential)?.trim();
  const isUrl = single?.includes("://") === true;
  const address = isUrl ? single : addressOf(credential, URL_KEYS, written.url);
  if (address === undefined) {
    throw configError("The tool names no NATS server.", "Add `auth` with a credential that has `url`, or add `url`.");
  }
  const urls = parseServers(address, ["nats", "tls"], DEFAULT_PORT);
  if (isUrl && written.url !== undefined && written.url !== single) {
    throw configError("The credential is a URL, and the playbook names another.", "Remove `url` from the tool.");
  }
  const logins = urls.map(({ username, password }) => `${username}:${password}`).filter((login) => login !== ":");
  if (new Set(logins).size > 1) {
    throw configError("The servers' URLs hold different logins.", "Give one login, as keys of the credential.");
  }
  const withLogin = urls.find(({ username }) => username);
  const urlUser = withLogin && unescape(withLogin.username);
  const urlPassword = withLogin?.password ? unescape(withLogin.password) : undefined;
  const pass = read("password") ?? urlPassword ?? written.password;
  const token =
    read("token") ?? (isUrl ? undefined : single) ?? (pass === undefined ? urlUser : undefined) ?? written.token;
  for (const secret of [pass, token]) if (secret) call.conceal(secret);

  const authenticator = signerOf(read("creds"), read("nkey_seed"));
  const user = read("user", "username") ?? urlUser ?? written.user;
  if ([authenticator, token, pass].filter(Boolean).length > 1) {
    throw configError(
      "The NATS login is given in more than one way.",
      "Keep one of: password, token, creds, nkey_seed.",
    );
  }
  return {
    servers: urls.map(({ host }) => new URL(`nats://${host}`)),
    tls:
      withCheckedAuthority(call, tlsOf(credential), (each) => !expectsTls(each)) ??
      (urls.some(({ protocol }) => protocol === "tls:") ? {} : undefined),
    needsTlsOffHost: call.carried().some(expectsTls),
    auth: authenticator ? { authenticator } : token === undefined ? { user, pass } : { token },
  };
}

/** A credential with `destinations` goes in the clear only by `tls: false` or its own `nats://` URL. */
function expectsTls(credential: Credential): boolean {
  const own = credentialText(credential, ...URL_KEYS) ?? singleText(credential);
  return credential.destinations.length > 0 && !declinesTls(credential) && !own?.includes("nats://");
}

function signerOf(creds: string | undefined, seed: string | undefined): Authenticator | undefined {
  if (creds !== undefined) return tried(credsAuthenticator(Buffer.from(`${creds.trim()}\n`)));
  return seed === undefined ? undefined : tried(nkeyAuthenticator(Buffer.from(seed.trim())));
}

/** The library reads a key only when it signs, in the middle of the greeting. */
function tried(signer: Authenticator): Authenticator {
  try {
    signer("trial");
    return signer;
  } catch {
    throw configError("`creds` or `nkey_seed` cannot be read.", "Give the text of the .creds file or the seed itself.");
  }
}
