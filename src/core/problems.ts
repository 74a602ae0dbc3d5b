import { type ErrorCode, KeywardError } from "./errors.js";

export type Path = readonly (string | number)[];

/** Something wrong with a part of a value. */
export interface Finding {
  readonly path: Path;
  readonly message: string;
  readonly hint: string;
  /** An error unless it says otherwise. */
  readonly severity?: "error" | "warning";
  /** The error is in the last key of `path`, not in its value. */
  readonly atKey?: boolean;
}

/** A finding, with its position in a file. */
export interface Problem {
  readonly severity: "error" | "warning";
  readonly file: string;
  readonly line: number;
  readonly column: number;
  readonly message: string;
  readonly hint: string;
}

/** A file was refused. The message is its first error, and `problems` holds them all. */
export class ProblemsError extends KeywardError {
  constructor(
    code: ErrorCode,
    readonly problems: readonly Problem[],
  ) {
    const errors = problems.filter(isError);
    const more = errors.length > 1 ? ` (and ${errors.length - 1} more)` : "";
    super(code, errors[0] ? `${placeOf(errors[0])}: ${errors[0].message}${more}` : "Invalid file.", errors[0]?.hint);
  }
}

export function isError({ severity }: Pick<Finding, "severity">): boolean {
  return severity !== "warning";
}

export function placeOf({ file, line, column }: Problem): string {
  return `${file}:${line}:${column}`;
}

/** `clients[0].token` */
export function formatPath(path: Path): string {
  return path.map((key, index) => (typeof key === "number" ? `[${key}]` : index === 0 ? key : `.${key}`)).join("");
}

/** An error that has no position is placed at the start of the file. */
export function problemsOf(error: KeywardError, file: string): readonly Problem[] {
  if (error instanceof ProblemsError) return error.problems;
  return [{ severity: "error", file, line: 1, column: 1, message: error.message, hint: error.hint }];
}
