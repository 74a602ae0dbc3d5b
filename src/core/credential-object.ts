import type { KeyObject } from "node:crypto";
import type { Credential } from "./credential.js";
import { type Json, isObject, mapValues, parseVerbatim } from "./json.js";
import { type Envelope, open, unopenable } from "./sealed.js";
import { Secret } from "./secret.js";

/** NoETL's credential object, with what our own openers need. It is also the plaintext of an envelope. */
export interface CredentialObject {
  readonly id: string;
  readonly name: string;
  readonly type: string;
  readonly data: Readonly<Record<string, Json>>;
  readonly created_at: string;
  readonly updated_at: string;
  readonly request_id: string;
  readonly expires_at?: string;
  readonly stale?: true | undefined;
  readonly meta: {
    /** The entry has one value, which is `data.value`. */
    readonly single?: true;
    /** `type` is only what NoETL's worker needs to see; the entry has none. */
    readonly untyped?: true;
    /** Keys whose `{base64}` stands for bytes. */
    readonly binary?: readonly string[];
    readonly public?: readonly string[];
    readonly destinations?: Credential["destinations"];
  };
}

/** Print it with `stringifyJson`. NoETL's worker takes only an object as `data`, and reads a lone value as `token`. */
export function credentialObject(release: {
  credential: Credential;
  requestId: string;
  stale?: true | undefined;
}): CredentialObject {
  const { name, type, value, publicKeys, destinations, expiresAt } = release.credential;
  const single = value instanceof Secret;
  const fields = single ? { value, token: value } : value;
  const binary = Object.keys(fields).filter((key) => !fields[key]?.isText);
  const now = new Date().toISOString();
  return {
    id: "0",
    name,
    type: type ?? (single ? "bearer" : "generic"),
    data: mapValues(fields, (secret) => secret.revealJson()),
    created_at: now,
    updated_at: now,
    request_id: release.requestId,
    expires_at: expiresAt === undefined ? undefined : new Date(expiresAt).toISOString(),
    stale: release.stale,
    meta: {
      single: single || undefined,
      untyped: type === undefined || undefined,
      binary: binary.length > 0 ? binary : undefined,
      public: publicKeys.length > 0 ? publicKeys : undefined,
      destinations: destinations.length > 0 ? destinations : undefined,
    },
  };
}

/** Opens an envelope, and refuses one that was made for another entry or another request. */
export function openCredential(
  envelope: Envelope,
  privateKey: KeyObject,
  expected: { name: string; requestId: string },
): Credential {
  const plaintext = parseVerbatim(open(envelope, privateKey).toString());
  if (!isObject(plaintext) || !isObject(plaintext.data)) throw unopenable("holds no credential");
  if (plaintext.name !== expected.name) throw unopenable(`holds another credential than \`${expected.name}\``);
  if (plaintext.request_id !== expected.requestId) throw unopenable("answers another request");
  if (!isObject(plaintext.meta)) throw unopenable("holds no credential");

  const { name, type, data, meta, expires_at: expiry } = plaintext as unknown as CredentialObject;
  const fields = mapValues(data, (value, key) =>
    meta.binary?.includes(key)
      ? new Secret(Buffer.from((value as { base64: string }).base64, "base64"))
      : Secret.fromJson(value),
  );
  return {
    name,
    type: meta.untyped ? undefined : type,
    value: (meta.single && fields.value) ?? fields,
    publicKeys: meta.public ?? [],
    destinations: meta.destinations ?? [],
    ...(expiry !== undefined && { expiresAt: Date.parse(expiry) }),
  };
}
