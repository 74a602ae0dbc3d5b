import type { SecretVersion } from "../audit/record.js";
import type { Caller } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import { MAX_NAME_LENGTH } from "../keychain/entries/schema.js";
import type { Release, ResolveRequest } from "../keychain/resolver-types.js";

interface ReferenceParts {
  readonly provider: "vault" | "aws";
  readonly path: string;
  readonly version?: string | undefined;
  readonly field?: string;
}

/**
 * A request for a secret by its path in a provider. It is an entry that the caller declares, as a playbook does, so it
 * needs a grant for the reference, and all that the operator says of that secret binds it.
 */
export function referenceRequest(caller: Caller, { provider, path, version, field }: ReferenceParts): ResolveRequest {
  if (/[#?{]/.test(path + (version ?? ""))) {
    const message = "The secret's path or version holds `#`, `?` or `{`.";
    throw new KeywardError("invalid_reference", message, "Ask the operator for a keychain entry that reads it.");
  }
  const ref = `${path}${version === undefined ? "" : `?version=${version}`}${field === undefined ? "" : `#${field}`}`;
  const name = `${provider}:${path}`.slice(0, MAX_NAME_LENGTH);
  return { caller, name, entries: [{ name, provider, ref }] };
}

/** The backend's name for the released value, when that came from one secret. */
export function versionOf({ receipt }: Release): string | undefined {
  const versions = receipt.detail?.versions as unknown as readonly SecretVersion[] | undefined;
  return versions?.length === 1 ? versions[0]?.version : undefined;
}
