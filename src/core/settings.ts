import * as z from "zod";
import { DURATION_FORMS, parseDuration } from "./duration.js";
import type { Network } from "./network/index.js";
import type { Secret } from "./secret.js";

export type Environment = Readonly<Record<string, string | undefined>>;

/** `{env: NAME}`, `{file: PATH}` or a string in the configuration. */
export interface SecretSetting {
  /** The file behind it, which the sandbox must hide. */
  readonly file?: string;
  readonly variable?: string;
  /** The current value. Throws `invalid_config` when the variable is unset or the file unreadable. */
  read(): Secret;
}

/** What a room needs in order to describe its own part of the configuration as a schema. */
export interface SettingsContext {
  /** For the vendors' own variables, such as `VAULT_ADDR`. */
  readonly env: Environment;
  readonly network: Network;
  readonly secret: z.ZodType<SecretSetting>;
  /** Yields an absolute path. A relative one starts at the configuration file. */
  readonly path: z.ZodType<string>;
  /** A secret setting that a vendor's variable implies, such as a token file. */
  secretFrom(source: string | { env: string } | { file: string }): SecretSetting;
}

/** Yields milliseconds. */
export const duration = z.union([z.string(), z.number()]).transform((value, context): number => {
  const ms = parseDuration(value);
  if (ms === undefined) context.addIssue({ code: "custom", message: `must be a duration: ${DURATION_FORMS}` });
  return ms ?? z.NEVER;
});

/** Yields lower case, since regions compare without regard to case. A region can end up in a host name. */
export const regionName = z
  .string()
  .regex(/^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$/, "must be a region name such as eu-west-1")
  .toLowerCase();

/** Reports a problem from a zod refinement or transform. A transform returns the result in place of its value. */
export function complain(context: z.RefinementCtx, path: string[], message: string, hint: string): never {
  context.addIssue({ code: "custom", path, message, params: { hint } });
  return z.NEVER;
}
