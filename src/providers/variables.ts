import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type KeywardError, systemCode } from "../core/errors.js";
import { Network } from "../core/network/index.js";
import { Secret } from "../core/secret.js";
import type { Environment, SecretSetting, SettingsContext } from "../core/settings.js";
import { missingSetting } from "./failure.js";
import { withoutFinalSlash } from "./setting-types.js";

/** The vendors' own variables, as settings. An empty variable counts as unset. */
export class Variables {
  readonly #context: SettingsContext;

  constructor(context: SettingsContext) {
    this.#context = context;
  }

  /** For a program that keyward runs to log in. */
  get env(): Environment {
    return this.#context.env;
  }

  get network(): Network {
    return this.#context.network;
  }

  /** `gcloud` and `az` fall back to ALL_PROXY, which Go's tools do not read. */
  get networkWithAllProxy(): Network {
    const fallback = this.text("ALL_PROXY", "all_proxy");
    if (fallback === undefined || this.text("HTTPS_PROXY", "https_proxy")) return this.network;
    return new Network({ ...this.env, HTTPS_PROXY: fallback });
  }

  text(...names: string[]): string | undefined {
    return names.map((name) => this.env[name]?.trim()).find(Boolean);
  }

  address(...names: string[]): string | undefined {
    return this.#convert(names, withoutFinalSlash);
  }

  /** Yields milliseconds. */
  seconds(name: string): number | undefined {
    return Number(this.text(name)) * 1_000 || undefined;
  }

  secret(...names: string[]): SecretSetting | undefined {
    const env = names.find((name) => this.text(name));
    return env === undefined ? undefined : this.#context.secretFrom({ env });
  }

  secretFile(name: string): SecretSetting | undefined {
    return this.secretAt(this.text(name));
  }

  /** A login file, which the sandbox will hide. */
  secretAt(file: string | undefined): SecretSetting | undefined {
    return file === undefined ? undefined : this.#context.secretFrom({ file });
  }

  certificate(...names: string[]): SecretSetting | undefined {
    return this.#convert(names, fileSetting);
  }

  /** A path below the user's home directory. */
  inHome(...segments: string[]): string | undefined {
    return this.#convert(["HOME", "USERPROFILE"], (home) => join(home, ...segments));
  }

  #convert<T>(names: string[], convert: (value: string) => T): T | undefined {
    const value = this.text(...names);
    return value === undefined ? undefined : convert(value);
  }
}

/** A file that the sandbox is not told to hide: a certificate, or a file that is found only at login. */
export function fileSetting(path: string): SecretSetting {
  return { read: () => new Secret(readVendorFile(path)) };
}

export function readVendorFile(path: string): string {
  try {
    return readFileSync(path, "utf8").replace(/^\uFEFF/, "");
  } catch (error) {
    throw missingSetting(`${path} cannot be read (${String(systemCode(error))}).`, "Check its path and owner.");
  }
}

/** Empty when there is no such file. */
export function readIfPresent(path: string | undefined): string {
  return path !== undefined && existsSync(path) ? readVendorFile(path) : "";
}

/** As Go's `ParseBool` and gcloud read a switch. */
export function isOn(value: string | undefined): boolean {
  return /^(1|t|true|on|y|yes)$/i.test(value ?? "");
}

/** For a vendor's setting that keyward cannot apply, and must not drop. */
export function unsupported(name: string, remedy: string = "Unset it for keyward."): KeywardError {
  return missingSetting(`keyward does not support ${name}.`, remedy);
}
