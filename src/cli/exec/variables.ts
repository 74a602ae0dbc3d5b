import { ServerUnreachable } from "../../client/transport.js";
import { processEnvironment } from "../../config/process.js";
import type { Credential } from "../../core/credential.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { own } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { didYouMean } from "../../core/suggest.js";
import type { SecretsTarget } from "../target/types.js";
import type { CommandVariables } from "./child.js";

const INHERITED = /^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LANGUAGE|LC_\w+)$/;

export interface VariableOptions {
  readonly env?: Record<string, string>;
  readonly set?: Record<string, string>;
  readonly passEnv?: string[];
}

export interface Injection {
  readonly env: CommandVariables;
  readonly credentials: readonly Credential[];
}

/** The command's environment. `earlier` says which entries the paths named before, so they are not searched for again. */
export async function resolveVariables(
  target: SecretsTarget,
  { env = {}, set: workload, passEnv = [] }: VariableOptions,
  { earlier, signal }: { readonly earlier?: Injection; readonly signal?: AbortSignal } = {},
): Promise<Injection> {
  const variables = Object.entries(processEnvironment() as CommandVariables).filter(
    ([name]) => INHERITED.test(name) || passEnv.includes(name),
  );
  const credentials = new Map<string, Credential>();
  for (const [variable, path] of Object.entries(env)) {
    try {
      const names = namesIn(path);
      const found = names.find(
        (name) => credentials.has(name) || earlier?.credentials.some((each) => each.name === name),
      );
      const credential =
        credentials.get(found ?? "") ??
        (await target.resolve(found === undefined ? names : [found], { workload, forFreeCode: true, signal }))
          .credential;
      credentials.set(credential.name, credential);
      variables.push([variable, textOf(credential, path.slice(credential.name.length + 1))]);
    } catch (error) {
      throw error instanceof ServerUnreachable ? error : asKeywardError(error).at(`--env ${variable}`);
    }
  }
  return { env: Object.fromEntries(variables), credentials: [...credentials.values()] };
}

/** Names and keys may both hold dots, so the name is the shortest of these that exists. */
function namesIn(path: string): [string, ...string[]] {
  const parts = path.split(".");
  return parts.map((_, index) => parts.slice(0, index + 1).join(".")) as [string, ...string[]];
}

function textOf({ name, value }: Credential, key: string): string {
  const secret = value instanceof Secret ? (key === "" ? value : undefined) : own(value, key);
  if (!secret) {
    const keys = value instanceof Secret ? [] : Object.keys(value);
    const choices =
      keys.length === 0 ? `Write \`${name}\` alone.` : `Write \`${name}.KEY\` with one of: ${keys.join(", ")}.`;
    const message = key === "" ? `\`${name}\` has several keys.` : `\`${name}\` has no key \`${key}\`.`;
    throw new KeywardError("field_not_found", message, didYouMean(key, keys) ?? choices);
  }
  const text = secret.revealText();
  if (text.includes("\0")) throw new KeywardError("invalid_value", "A variable cannot hold the secret's NUL byte.");
  return text;
}
