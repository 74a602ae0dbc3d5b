import type { Credential, SecretMap } from "../../../core/credential.js";
import { KeywardError } from "../../../core/errors.js";
import { mapValues } from "../../../core/json.js";
import { Secret } from "../../../core/secret.js";
import { keysOf } from "../../tools/credentials.js";
import { configError } from "../../tools/errors.js";
import { SCRIPT_CREDENTIAL } from "../../tools/scripts/source.js";
import type { Auth } from "./auth.js";
import type { CallCredentials } from "./call-credentials.js";
import type { Redactor } from "./redactor.js";

/** Keys that say where a credential is sent, in each spelling that a tool reads. */
const ADDRESS_KEY =
  /^(db_|sf_|nats_)?(host|hostname|hostaddr|port|url|base_url|uri|dsn|connection_string|endpoint|servers?|brokers|account)$/i;

/** Keys that say whether a connection is encrypted and whom it trusts, in lower case and without separators. */
const TLS_KEY = /^((require|verify)?ssl|tls|sslmode|(ssl|tls)ca|sslrootcert|cacert|channelbinding|securityprotocol)$/;
const CONNECTION_STRING_KEY = /conn|dsn|ur[il]$/;

/** The key that a single value goes under when the playbook gives further fields beside it. */
const KEY_OF_TYPE: ReadonlyMap<string | undefined, string> = new Map([
  ["basic", "password"],
  ["postgres", "password"],
  ["api_key", "api_key"],
]);

/** Resolves a call's credentials together. When several fail, the first as written is the one reported. */
export async function resolveAuth(
  auths: readonly Auth[],
  callCredentials: CallCredentials,
  redactor: Redactor,
): Promise<Map<string, Credential>> {
  const resolving = auths.map(
    async (auth) => [auth.localName, await credentialOf(auth, callCredentials, redactor)] as const,
  );
  await Promise.allSettled(resolving);
  const credentials = new Map<string, Credential>();
  for (const pending of resolving) credentials.set(...(await pending));
  return credentials;
}

async function credentialOf(auth: Auth, callCredentials: CallCredentials, redactor: Redactor): Promise<Credential> {
  const { localName, source, type } = auth;
  const fields = mapValues(auth.fields, (value) => Secret.fromJson(value));
  const written: Credential = {
    name: localName,
    type,
    value: fields,
    publicKeys: ["header", "scope"],
    destinations: [],
  };
  redactor.addCredential(written);
  if (!source) return written;

  // A script's server could repeat the credential in the code that it sends.
  const isForScript = localName.endsWith(SCRIPT_CREDENTIAL);
  const { credential } = await (isForScript ? callCredentials.resolveValue(source) : callCredentials.resolve(source));
  const typed = { ...credential, type: type ?? credential.type };
  if (Object.keys(fields).length === 0) return typed;
  await refuseAnotherAddress(credential, fields, callCredentials);
  refuseTlsSettings(credential, fields);
  return { ...typed, value: overlay(typed, fields) };
}

function overlay(credential: Credential, fields: SecretMap): SecretMap {
  const { type, value } = credential;
  const keys = keysOf(credential);
  if (value instanceof Secret && Object.keys(keys).length === 0)
    return { ...fields, [KEY_OF_TYPE.get(type) ?? "token"]: value };
  // A password or key written beside `credential` is only a fallback.
  const secretKeys = Object.entries(keys).filter(([key]) => key === "password" || key === "token");
  return { ...keys, ...fields, ...Object.fromEntries(secretKeys) };
}

async function refuseAnotherAddress(
  credential: Credential,
  fields: SecretMap,
  callCredentials: CallCredentials,
): Promise<void> {
  const key = Object.keys(fields).find((written) => ADDRESS_KEY.test(written));
  if (key === undefined || !Object.keys(keysOf(credential)).some((stored) => ADDRESS_KEY.test(stored))) return;
  await callCredentials.recordRefusal(credential.name, `another ${key}`);
  throw new KeywardError(
    "destination_forbidden",
    `The credential \`${credential.name}\` has its own address, and \`fields.${key}\` would send it elsewhere.`,
    `Remove \`${key}\`, or use a credential that was made for that address.`,
  );
}

/** Under `fields` they would pass for the credential's own, which outrank the playbook's. */
function refuseTlsSettings({ name }: Credential, fields: SecretMap): void {
  const isTlsSetting = ([written, value]: [string, Secret]): boolean => {
    const key = written.replace(/[^a-z]/gi, "").toLowerCase();
    return TLS_KEY.test(key) || (CONNECTION_STRING_KEY.test(key) && /(ssl|tls)[\w ]*=/i.test(value.revealText()));
  };
  const [key] = Object.entries(fields).find(isTlsSetting) ?? [];
  if (key === undefined) return;
  throw configError(
    `\`fields.${key}\` would change how the credential \`${name}\` is protected on the network.`,
    "Put that setting in the credential itself.",
  );
}
