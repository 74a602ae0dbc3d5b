import { openCredential } from "../core/credential-object.js";
import type { Credential } from "../core/credential.js";
import type { Json } from "../core/json.js";
import { type Envelope, type KeyPair, unopenable } from "../core/sealed.js";
import { checkReply, notKeyward } from "./transport.js";

/** The reply of `POST /v1/resolve`. */
export interface ResolveReply {
  readonly data?: Json;
  readonly sealed?: Envelope;
  readonly outcome: "allowed" | "advisory" | "brokered" | "excepted";
  readonly region: string | null;
  readonly expires_at?: string;
  readonly stale?: true;
  readonly request_id: string;
}

export function asResolveReply(json: Json | undefined): ResolveReply {
  if (typeof checkReply(json).request_id !== "string") throw notKeyward();
  return json as unknown as ResolveReply;
}

export function openReply({ sealed, request_id: requestId }: ResolveReply, name: string, keys: KeyPair): Credential {
  if (!sealed) throw unopenable("is missing from the reply");
  return openCredential(sealed, keys.privateKey, { name, requestId });
}
