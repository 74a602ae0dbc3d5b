import type { CarriedCredential, Credential } from "../../core/credential.js";
import { credentialText, keysOf, singleText } from "./credentials.js";
import { configError } from "./errors.js";

interface AuthorityCheck {
  /** The authority that a credential names. */
  readonly caOf: (credential: Credential) => string | undefined;
  readonly wantsVerified: (credential: Credential) => boolean;
}

/**
 * An authority of the playbook's choice could vouch for any server. So a credential with `destinations` is sent only
 * under its own, or under one that was stored as it was.
 */
export function checkAuthority(
  ca: string | undefined,
  carried: readonly CarriedCredential[],
  { caOf, wantsVerified }: AuthorityCheck,
): void {
  if (ca === undefined) return;
  const exposed = carried.find((each) => each.destinations.length > 0 && caOf(each) !== ca && wantsVerified(each));
  const holdsIt = (credential: Credential): boolean => {
    const values = Object.keys(keysOf(credential)).map((key) => credentialText(credential, key));
    return [caOf(credential), singleText(credential), ...values].some((text) => text?.trim() === ca.trim());
  };
  if (!exposed || carried.some((each) => !each.isComposed && holdsIt(each))) return;
  throw configError(
    `The credential \`${exposed.name}\` has the server verified, and the playbook's \`ssl_ca\` would choose by whom.`,
    "Move `ssl_ca` into that credential.",
  );
}
