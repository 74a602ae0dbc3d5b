import { readFileSync } from "node:fs";
import * as z from "zod";
import { systemCode } from "../core/errors.js";
import { isLoopbackUrl } from "../core/loopback.js";
import { Secret } from "../core/secret.js";
import { type Environment, type SecretSetting, type SettingsContext, duration } from "../core/settings.js";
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

const LONGEST_DEADLINE_MS = 10 * 60_000;

export const deadline = duration.refine(
  (ms) => ms > 0 && ms <= LONGEST_DEADLINE_MS,
  "must be more than 0 and at most 10m",
);

/** A certificate is no secret, and a variable may name the system's own bundle, which a sandbox must not hide. */
export function certificateFile(path: string): SecretSetting {
  return {
    read() {
      try {
        return new Secret(readFileSync(path));
      } catch (error) {
        const message = `The certificate file ${path} cannot be read (${String(systemCode(error))}).`;
        throw missingSetting(message, "Set `ca` to a PEM file that keyward may read.");
      }
    },
  };
}

/** The vendors' own variables, as settings. An empty variable counts as unset. */
export class Variables {
  readonly #env: Environment;

  constructor(private readonly context: SettingsContext) {
    this.#env = context.env;
  }

  text(...names: string[]): string | undefined {
    return names.map((name) => this.#env[name]?.trim()).find(Boolean);
  }

  address(...names: string[]): string | undefined {
    return this.#convert(names, withoutFinalSlash);
  }

  /** Yields milliseconds. */
  seconds(name: string): number | undefined {
    return Number(this.text(name)) * 1_000 || undefined;
  }

  secret(name: string): SecretSetting | undefined {
    return this.#convert([name], () => this.context.secretFrom({ env: name }));
  }

  secretFile(name: string): SecretSetting | undefined {
    return this.#convert([name], (file) => this.context.secretFrom({ file }));
  }

  certificate(...names: string[]): SecretSetting | undefined {
    return this.#convert(names, certificateFile);
  }

  #convert<T>(names: string[], convert: (value: string) => T): T | undefined {
    const value = this.text(...names);
    return value === undefined ? undefined : convert(value);
  }
}

function withoutFinalSlash(value: string): string {
  return value.replace(/\/$/, "");
}
