import * as z from "zod";
import { isLoopbackUrl } from "../core/loopback.js";
import { type SecretSetting, type SettingsContext, duration } from "../core/settings.js";
import { missingSetting } from "./failure.js";

export const text = z.string().min(1);

/** Yields the address without a final slash. */
export const address = z
  .string()
  .refine(isAddress, "must be an http or https address without a user, query or fragment")
  .transform(withoutFinalSlash);

export function isAddress(value: string): boolean {
  return /^https?:\/\/[^/@?#\s]+(\/[^?#\s]*)?$/i.test(value) && URL.canParse(value);
}

export const ambient = z
  .boolean()
  .describe("Use the machine's own identity when no login is set. Default: true, but false for a loopback endpoint.");

/** An emulator must not be handed the machine's cloud identity, nor set off a search for one. */
export function requireAmbient(allowed: boolean | undefined, endpoint: string, logins: string): void {
  if (allowed ?? !isLoopbackUrl(endpoint)) return;
  throw missingSetting(
    "No login is configured.",
    `Set ${logins}, or \`ambient: true\` for the machine's own identity.`,
  );
}

/** PEM text, the path of a file that holds it, or a secret setting. */
export function pem(context: SettingsContext): z.ZodType<SecretSetting> {
  const inline = z.string().includes("-----BEGIN ").transform(context.secretFrom.bind(context));
  return z.union([inline, context.path.transform((file) => context.secretFrom({ file })), context.secret]);
}

export const MAX_ATTEMPTS = 10;
export const LONGEST_DEADLINE_MS = 10 * 60_000;

export const deadline = duration.refine(
  (ms) => ms > 0 && ms <= LONGEST_DEADLINE_MS,
  "must be more than 0 and at most 10m",
);

export function withoutFinalSlash(value: string): string {
  return value.replace(/\/$/, "");
}
