import type { Credential } from "../../core/credential.js";
import { isObject, mapValues, parseVerbatim } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { didYouMean } from "../../core/suggest.js";
import { configError } from "./errors.js";
import type { ToolCall } from "./tool.js";

/** The credentials under `auth:`, by local name, without those that a script's source or the like names. */
export function ownCredentials({ credentials }: Pick<ToolCall, "credentials">): [string, Credential][] {
  return [...credentials].filter(([name]) => !/\.(auth|credential)$/.test(name));
}

/** The one credential of a tool that logs in to one place, and its local name. */
export function soleCredential(call: Pick<ToolCall, "credentials">): [string, Credential] | undefined {
  const [first, second] = ownCredentials(call);
  if (second) throw configError("This tool takes one credential, and `auth` names several.", "Name only one.");
  return first;
}

/** The keys of a `map` entry, or of a single secret that holds a JSON object. Any other has none. */
export function keysOf({ value }: Credential): Readonly<Record<string, Secret>> {
  if (!(value instanceof Secret)) return value;
  const parsed = value.isText ? parseVerbatim(value.revealText()) : undefined;
  return isObject(parsed) ? mapValues(parsed, (item) => Secret.fromJson(item)) : {};
}

/** The text under the first of these keys that the credential has. */
export function credentialText(credential: Credential | undefined, ...names: readonly string[]): string | undefined {
  const keys = credential ? keysOf(credential) : {};
  return names
    .filter((name) => Object.hasOwn(keys, name))
    .map((name) => keys[name])
    .find((secret) => !(secret?.structured && secret.revealText() === "null"))
    ?.revealText();
}

/** The text of a credential that is one plain value. */
export function singleText(credential: Credential | undefined): string | undefined {
  if (!(credential?.value instanceof Secret) || Object.keys(keysOf(credential)).length > 0) return undefined;
  return credential.value.revealText();
}

/** The token of a credential that is one, or that holds one. */
export function accessToken(credential: Credential | undefined): string | undefined {
  return singleText(credential) ?? credentialText(credential, "access_token", "token");
}

/** Like `credentialText`, for a key that the tool cannot do without. */
export function requiredText(credential: Credential, ...names: readonly [string, ...string[]]): string {
  const found = credentialText(credential, ...names);
  if (found !== undefined) return found;
  throw configError(
    `The credential \`${credential.name}\` has no \`${names[0]}\`.`,
    `Give it one of these keys: ${names.join(", ")}.`,
  );
}

/** Refuses a key that looks like a connection setting, by `pattern`, and is not one that the tool applies. */
export function refuseUnapplied(credential: Credential | undefined, pattern: RegExp, applied: readonly string[]): void {
  const isUnapplied = (name: string): boolean =>
    pattern.test(name) && !applied.includes(name) && Boolean(credentialText(credential, name));
  const name = credential && Object.keys(keysOf(credential)).find(isUnapplied);
  if (!credential || name === undefined) return;
  throw configError(
    `This tool cannot apply the key \`${name}\` of the credential \`${credential.name}\`.`,
    didYouMean(name, applied) ?? "Remove it. The tool's page under docs/tools lists the keys that it applies.",
  );
}

/** Whether the credential has one of these keys, and says no there. */
export function switchesOff(credential: Credential, ...names: readonly string[]): boolean {
  return /^(false|no|off|0)$/i.test(credentialText(credential, ...names) ?? "");
}
