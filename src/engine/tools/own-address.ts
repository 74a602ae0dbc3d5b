import type { Credential } from "../../core/credential.js";
import { KeywardError } from "../../core/errors.js";
import { credentialText } from "./credentials.js";

/**
 * The address that a credential has under one of `keys`, or else the one that the playbook wrote as `keys[0]`.
 * A credential that says where it belongs goes nowhere else.
 */
export function addressOf(
  credential: Credential | undefined,
  keys: readonly [string, ...string[]],
  written: string | undefined,
): string | undefined {
  const own = credentialText(credential, ...keys);
  if (!credential || own === undefined || written === undefined || own === written) return own ?? written;
  throw namesAnother(credential.name, "server", `\`${keys[0]}\``);
}

/** The playbook's `fields` contradict where a credential says that it belongs. */
export function namesAnother(credential: string, what: "server" | "account", fields: string): KeywardError {
  return new KeywardError(
    "destination_forbidden",
    `The credential \`${credential}\` names its own ${what}, and the playbook names another.`,
    `Remove ${fields} from the tool, or use another credential.`,
  );
}
