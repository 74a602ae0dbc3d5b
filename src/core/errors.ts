/** Every code, with its HTTP status and the remedy offered when the thrower knows no better one. */
const codes = {
  invalid_request: [400, "Compare the request with /openapi.json."],
  invalid_reference: [400, "Compare the reference with its provider's grammar in docs/providers.md."],
  invalid_template: [400, "Compare the template with docs/templates.md."],
  invalid_envelope: [400, "Ask for the credential again, sealed to a key that you hold."],
  unauthenticated: [401, "Send the token of a configured client as `Authorization: Bearer <token>`."],
  forbidden: [403, "Ask the operator to grant it to this client."],
  residency_violation: [403, "Ask from an allowed region, or have the operator allow this one."],
  destination_forbidden: [403, "Use an allowed destination, or ask the operator to allow this one."],
  provider_denied: [403, "Check keyward's login to the provider, and what that login may read."],
  entry_not_found: [404, "Declare it under `keychain`, or store it with `keyward credential set`."],
  secret_not_found: [404, "Check the reference, its version and the region that it is read from."],
  field_not_found: [404, "Name a field that the secret has."],
  not_found: [404, "Check the name or id."],
  method_not_allowed: [405, "Use a method from the Allow header."],
  conflict: [409, "Look at the current state and try again."],
  too_large: [413, "Stay within the limits in docs/limits.md."],
  invalid_playbook: [422, "Run `keyward validate` on the playbook to see every problem."],
  invalid_value: [422, "Store a value that this use can carry, or encode it explicitly."],
  rate_limited: [429, "Wait for the time in Retry-After, then try again."],
  invalid_config: [500, "Compare the setting with docs/configuration.md."],
  missing_dependency: [500, "Install the missing package beside keyward."],
  decryption_failed: [500, "Start keyward with the master key that this store was written with."],
  internal: [500, "This is a fault in keyward. Please report it."],
  provider_unavailable: [502, "Check that the provider is up and that its address is right."],
  broker_unavailable: [502, "Check that the home region's keyward is up and that its URL is right."],
  audit_unavailable: [503, "Check that the store exists, has free space and is not locked."],
  store_unavailable: [503, "Check that the store exists, has free space and is not locked."],
  temporal_unavailable: [503, "Check `engine.temporal`, and that Temporal is up."],
  overloaded: [503, "Try again shortly, or add replicas."],
} as const satisfies Record<string, readonly [status: number, hint: string]>;

export type ErrorCode = keyof typeof codes;

export interface ErrorBody {
  error: string;
  status: number;
  code: ErrorCode;
  hint: string;
}

/**
 * Programs match `code`; people read `message` and `hint`.
 * It takes no `cause`, because errors from parsers and SDKs quote secrets and tokens.
 */
export class KeywardError extends Error {
  override readonly name: string = "KeywardError";
  readonly code: ErrorCode;
  readonly hint: string;

  constructor(code: ErrorCode, message: string, hint: string = codes[code][1]) {
    super(message);
    this.code = code;
    this.hint = hint;
  }

  get status(): number {
    return codes[this.code][0];
  }

  /** The same error, with the place where it arose in front. */
  at(place: string): KeywardError {
    return new KeywardError(this.code, `${place}: ${this.message}`, this.hint);
  }

  toJSON(): ErrorBody {
    return { error: this.message, status: this.status, code: this.code, hint: this.hint };
  }
}

export const errorCodes = Object.keys(codes) as readonly ErrorCode[];

export function isErrorCode(code: unknown): code is ErrorCode {
  return typeof code === "string" && Object.hasOwn(codes, code);
}

export function hasCode(error: unknown, ...wanted: ErrorCode[]): error is KeywardError {
  return error instanceof KeywardError && wanted.includes(error.code);
}

/** For `catch`: gives undefined for an error with one of these codes, and throws any other. */
export function ignoring(...wanted: ErrorCode[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...wanted)) throw error;
  };
}

/** Undefined when `work` throws anything at all. */
export function orUndefined<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** Undefined when `work` refuses its input with a coded error. Any other error is a fault, and is thrown. */
export function ifValid<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof KeywardError) return undefined;
    throw error;
  }
}

/** The `code` that Node puts on a system error, such as `ENOENT`. */
export function systemCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}

/** The same code, for a message. */
export function systemCause(error: unknown): string {
  return systemCode(error) ?? "unknown cause";
}

/** An unexpected error keeps only its class, system code and origin: its message may quote a secret. */
export function asKeywardError(error: unknown): KeywardError {
  if (error instanceof KeywardError) return error;
  const what = systemCode(error) ?? (error instanceof Error ? error.name : typeof error);
  return new KeywardError("internal", `An unexpected error occurred (${what}${originOf(error)}).`);
}

function originOf(error: unknown): string {
  if (!(error instanceof Error) || !error.stack?.includes(error.message)) return "";
  const frames = error.stack.slice(error.stack.indexOf(error.message) + error.message.length);
  const place = /^ {4}at .*\/([\w.-]+:\d+):\d+\)?$/m.exec(frames)?.[1];
  return place === undefined ? "" : ` at ${place}`;
}
