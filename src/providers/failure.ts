import { type ErrorCode, KeywardError, systemCode } from "../core/errors.js";

const CODES = {
  /** The secret is gone, disabled or out of date. */
  absent: "secret_not_found",
  /** The backend, or whoever logs keyward in to it, said no. Unlike an outage, this ends the use of cached values. */
  denied: "provider_denied",
  /** The login itself was refused, so a new one may help. */
  rejected: "provider_denied",
  /** Trying again may help. */
  transient: "provider_unavailable",
  /** The backend cannot answer, and trying again at once will not help. */
  broken: "provider_unavailable",
} as const satisfies Record<string, ErrorCode>;

export type ProviderFailureKind = keyof typeof CODES;

/** What went wrong with a call. `reason` is a clause in our own words: a backend's text may quote a secret. */
export class ProviderFailure extends Error {
  constructor(
    readonly kind: ProviderFailureKind,
    readonly reason: string,
    readonly advice: { readonly hint?: string; readonly retryAfterMs?: number } = {},
  ) {
    super(reason);
  }

  /** `action` is a clause such as "`vault` could not read `secret/db`". */
  toError(action: string): KeywardError {
    return new KeywardError(CODES[this.kind], `${action}: ${this.reason}.`, this.advice.hint);
  }
}

export function garbled(): ProviderFailure {
  const hint = "Check that the address is the provider's API, and not a proxy's or a login page.";
  return new ProviderFailure("transient", "the reply is not what this provider sends", { hint });
}

export function statusFailure(status: number, retryAfter?: string): ProviderFailure {
  if (status < 300) return garbled();
  if (status < 400) {
    const hint = "Set the address that the redirect points to, if you trust it. keyward follows none.";
    return new ProviderFailure("broken", `it answered with a redirect (${status})`, { hint });
  }
  if (status === 401) return new ProviderFailure("rejected", "the login was refused (401)");
  if (status === 403) return new ProviderFailure("denied", "access was denied (403)");
  if (status === 404) return new ProviderFailure("absent", "there is no such secret");
  const retryAfterMs = (Number(retryAfter) || 0) * 1_000;
  if (status === 429) return new ProviderFailure("transient", "it is throttling requests (429)", { retryAfterMs });
  const mayPass = status >= 500 || status === 408 || status === 412;
  if (mayPass) return new ProviderFailure("transient", `it answered with status ${status}`, { retryAfterMs });
  return new ProviderFailure("denied", `it refused the request (${status})`);
}

/** Of a foreign error only the system code is kept: SDKs put tokens and reply bodies in theirs. */
export function asFailure(error: unknown): ProviderFailure | KeywardError {
  if (error instanceof ProviderFailure || error instanceof KeywardError) return error;
  const code = systemCode(error) ?? "";
  if (/^ERR_SSL_.*ALERT_(CERTIFICATE_[A-Z]+|BAD_CERTIFICATE|UNKNOWN_CA|ACCESS_DENIED)$/.test(code)) {
    const hint = "Set the provider's `cert` and `key` to a current certificate that it accepts.";
    return new ProviderFailure("denied", `the client certificate is missing or was refused (${code})`, { hint });
  }
  if (!/^(E[A-Z_]{3,40}|[A-Z_]*(UND_ERR|CERT|SSL|VERIFY)[A-Z\d_]*)$/.test(code)) return garbled();
  if (!/CERT|SSL|VERIFY/.test(code)) return new ProviderFailure("transient", `the connection failed (${code})`);
  const hint =
    "Check the address, and set `ca` to the authority that signed the provider's certificate. No variable, such as VAULT_SKIP_VERIFY, turns this check off.";
  return new ProviderFailure("broken", `no trusted TLS connection could be made (${code})`, { hint });
}

export function isFailure(error: unknown, ...kinds: ProviderFailureKind[]): error is ProviderFailure {
  return error instanceof ProviderFailure && kinds.includes(error.kind);
}

export function missingSetting(message: string, hint: string): KeywardError {
  return new KeywardError("invalid_config", message, hint);
}
