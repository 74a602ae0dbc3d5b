import { createHmac } from "node:crypto";
import type { Caller } from "../../core/caller.js";
import { type Credential, revealForTemplate } from "../../core/credential.js";
import { KeywardError } from "../../core/errors.js";
import { stringifyJson } from "../../core/json.js";
import { BinarySecret, Secret } from "../../core/secret.js";
import { referenceRequest, versionOf } from "../reference.js";
import type { Services } from "../services.js";

const CURRENT = "AWSCURRENT";
/** Replies must have an ARN, and a client may send it back. No real one has this region. */
const OWN_ARN = "arn:aws:secretsmanager:keyward:000000000000:secret:";
const VERSION_ID = /^[\w-]{32,64}$/;

export interface SecretQuery {
  readonly SecretId: string;
  readonly VersionId?: string | undefined;
  readonly VersionStage?: string | undefined;
}

export interface SecretValue {
  readonly ARN: string;
  readonly Name: string;
  readonly VersionId: string;
  readonly VersionStages: readonly string[] | undefined;
  readonly SecretString?: string;
  readonly SecretBinary?: string;
  readonly CreatedDate: number;
}

/** A caller, with the token that it signed with. */
export interface Signer {
  readonly caller: Caller;
  readonly token: string;
}

/** The entry that `SecretId` names, else that secret of the provider `aws`. */
export async function getSecretValue(
  services: Services,
  { caller, token }: Signer,
  query: SecretQuery,
): Promise<SecretValue> {
  const { VersionId: askedId, VersionStage: stage = askedId === undefined ? CURRENT : undefined } = query;
  const id = query.SecretId.startsWith(OWN_ARN) ? query.SecretId.slice(OWN_ARN.length) : query.SecretId;
  const isEntry = await namesEntry(services, id);
  if (isEntry && (stage ?? CURRENT) !== CURRENT) throw noSuchVersion("A keychain entry has only its current value.");

  const version = stage === CURRENT ? undefined : (stage ?? askedId);
  const request = isEntry ? { caller, name: id } : referenceRequest(caller, { provider: "aws", path: id, version });
  const release = await services.keychain.resolve(request);
  const content = contentOf(release.credential);
  const known = isEntry ? undefined : (versionOf(release) ?? (stage === undefined ? askedId : undefined));
  // Caching clients read again when the id changes. The key keeps an id in a log from giving the value away.
  const versionId =
    known !== undefined && VERSION_ID.test(known)
      ? known
      : createHmac("sha256", token)
          .update(stringifyJson([id, content]))
          .digest("hex");
  if (askedId !== undefined && askedId !== versionId) throw noSuchVersion("The secret no longer has that `VersionId`.");

  const isArn = id.startsWith("arn:");
  return {
    ARN: isArn ? id : OWN_ARN + id,
    Name: isArn ? id.replace(/^.*?:secret:|-[a-z0-9]{6}$/gi, "") : id,
    VersionId: versionId,
    VersionStages: isEntry ? [CURRENT] : stage === undefined ? undefined : [stage],
    ...content,
    // Some clients require it, and keyward does not know it.
    CreatedDate: 0,
  };
}

async function namesEntry({ keychain, credentials }: Services, name: string): Promise<boolean> {
  return keychain.declares(name) || (await credentials.describe(name))?.name === name;
}

function contentOf(credential: Credential): Pick<SecretValue, "SecretString" | "SecretBinary"> {
  const { value } = credential;
  if (!(value instanceof Secret)) return { SecretString: stringifyJson(revealForTemplate(credential)) };
  return value.isText && !(value instanceof BinarySecret)
    ? { SecretString: value.revealText() }
    : { SecretBinary: value.reveal().toString("base64") };
}

function noSuchVersion(message: string): KeywardError {
  return new KeywardError("secret_not_found", message, "Ask without `VersionId` and `VersionStage`.");
}
