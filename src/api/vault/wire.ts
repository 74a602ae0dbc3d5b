import type { IncomingMessage } from "node:http";
import { KeywardError } from "../../core/errors.js";
import { Reply, errorHeaders } from "../server/reply.js";

/** Vault answers 403 to a bad token, and its clients know none of these others. */
const STATUSES: Readonly<Record<number, number>> = { 401: 403, 409: 400, 422: 400 };

/** Vault's clients print the text, and take 404 to mean that there is no such secret. */
export function vaultError(error: KeywardError, status = STATUSES[error.status] ?? error.status): Reply {
  const hint = error.hint.includes("Authorization") ? "Set VAULT_TOKEN to a client's token, or log in." : error.hint;
  const errors = [`${error.code}: ${error.message} ${hint}`];
  return new Reply(JSON.stringify({ errors }), { status, headers: errorHeaders(error) });
}

/** The members that every reply of Vault's has. */
export function vaultReply(members: object): object {
  return {
    request_id: "",
    lease_id: "",
    renewable: false,
    lease_duration: 0,
    data: null,
    wrap_info: null,
    warnings: null,
    auth: null,
    ...members,
  };
}

/** Ignoring either would return another secret than the one meant, or one in the clear. */
export function refuseUnsupportedHeaders({ headers }: IncomingMessage): void {
  if (!/^(root)?\/?$/.test(String(headers["x-vault-namespace"] ?? ""))) {
    const hint = "Unset VAULT_NAMESPACE. The `namespace` of keyward's Vault provider applies.";
    throw new KeywardError("invalid_request", "A request cannot choose a namespace.", hint);
  }
  if (headers["x-vault-wrap-ttl"]) {
    throw new KeywardError("invalid_request", "keyward does not wrap responses.", "Unset VAULT_WRAP_TTL.");
  }
}

/** At least 1, since Vault's clients take 0 to mean "never". */
export function secondsUntil(time: number | undefined): number {
  return time === undefined ? 0 : Math.max(1, Math.floor((time - Date.now()) / 1000));
}
