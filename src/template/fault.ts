import { type ErrorCode, KeywardError } from "../core/errors.js";

/** What went wrong in a template or script. It names types and authored names, never a value: that may be a secret. */
export class TemplateFault extends KeywardError {
  /** The offset in the source, filled in by the innermost caller that knows it. */
  offset: number | undefined;

  constructor(message: string, hint?: string, code: ErrorCode = "invalid_template") {
    super(code, message, hint);
  }

  placed(offset: number): this {
    this.offset ??= offset;
    return this;
  }
}

export function tooLarge(message: string): TemplateFault {
  return new TemplateFault(
    message,
    "Do heavy work in a tool, or stay within the limits in docs/limits.md.",
    "too_large",
  );
}

/** Runs `work`, and gives its fault the line and column in `source`. Errors of the host pass as they are. */
export function withPlace<T>(source: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw placeIn(source, error);
  }
}

export function placeIn(source: string, error: unknown): unknown {
  if (!(error instanceof TemplateFault)) return error;
  const lines = source.slice(0, error.offset ?? 0).split("\n");
  const place = `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
  return new KeywardError(error.code, `${error.message.replace(/\.$/, "")} (${place}).`, error.hint);
}
