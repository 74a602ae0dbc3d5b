import * as z from "zod";
import type { Caller } from "../core/caller.js";
import { parseDuration } from "../core/duration.js";
import { complain } from "../core/settings.js";
import type { ResidencyException } from "../store/exceptions.js";

export const MAX_EXCEPTION_MS = 30 * 86_400_000;

const text = z.string().trim().min(1).max(1_000);

/** A bare number is refused, since `--for 2` could be meant as hours or days. */
const length = z.string().transform((written, context): number => {
  const ms = /[a-z]\s*$/i.test(written) ? parseDuration(written) : undefined;
  if (ms !== undefined && ms > 0 && ms <= MAX_EXCEPTION_MS) return ms;
  const message = ms === undefined || ms === 0 ? "must be a duration with its unit" : "is longer than 30 days";
  return complain(context, [], message, "Write it like 30m, 2h or 7d, up to 30d.");
});

export const exceptionRequestSchema = z.strictObject({
  entry: text.describe("A configured entry or a stored credential."),
  workload: z.record(z.string(), text).default({}).describe("It applies only to requests with these values."),
  client: text.describe("A configured client, or one subject of it as `client/subject`."),
  for: length.describe("How long it lasts, such as `2h`. At most `30d`."),
  owner: text.describe("Who answers for it."),
  reason: text.describe("Why it is needed."),
});

export type ExceptionRequest = z.output<typeof exceptionRequestSchema>;

export type ListedException = ResidencyException & { readonly status: "active" | "expired" | "revoked" };

/** Each change is recorded, and resolves once the other processes on the store have had time to see it. */
export interface Exceptions {
  grant(request: ExceptionRequest, by: Caller): Promise<ListedException>;
  /** Throws `not_found`. */
  revoke(id: string, by: Caller): Promise<ListedException>;
  /** Those in force, or with `all` the ended ones too. */
  list(all?: boolean): Promise<ListedException[]>;
}
