import { missingSetting } from "../failure.js";
import { type Login, revealSetting, revealToken } from "../runtime/login.js";
import { noAmbientLogin } from "../runtime/oauth.js";
import { requireAmbient } from "../setting-types.js";
import { type ClientConfig, rethrow } from "./client.js";
import type { AwsSettings } from "./settings.js";

const LOGINS = "the provider's `credentials` or `profile`";

export const DEFAULT_SESSION_NAME = "keyward";

export interface AwsKeys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

/** Who keyward is before it assumes a role: it holds keys, or a token that a role trusts. */
export type AwsIdentity = AwsKeys | { readonly webToken: () => string };

export interface AwsRole {
  readonly arn: string;
  readonly sessionName: string;
  readonly seconds?: number;
  readonly externalId?: string;
}

export async function findIdentity(
  { credentials, profile, web_identity_token, ambient }: AwsSettings,
  login: Login | undefined,
  { endpoint, scope: region }: { endpoint: string; scope: string },
): Promise<AwsIdentity> {
  if (login) return keysOf(login);
  if (web_identity_token) return { webToken: () => revealToken(web_identity_token) };
  if (credentials) {
    return {
      accessKeyId: revealSetting(credentials.access_key_id),
      secretAccessKey: revealSetting(credentials.secret_access_key),
      sessionToken: credentials.session_token && revealSetting(credentials.session_token),
    };
  }
  if (profile === undefined) requireAmbient(ambient, endpoint, LOGINS);
  const { fromIni, fromNodeProviderChain } = await import("@aws-sdk/credential-providers");
  const options = { profile, ignoreCache: true, clientConfig: { region } };
  return (profile === undefined ? fromNodeProviderChain : fromIni)(options)().catch(() => {
    if (profile === undefined) throw noAmbientLogin(LOGINS);
    throw missingSetting(
      `The AWS profile \`${profile}\` gave no login.`,
      "Check it with `aws sts get-caller-identity`.",
    );
  });
}

export async function assumeRole(identity: AwsIdentity, role: AwsRole, clientConfig: ClientConfig): Promise<AwsKeys> {
  const { fromTemporaryCredentials, fromWebToken } = await import("@aws-sdk/credential-providers");
  const { arn, sessionName, seconds, externalId } = role;
  if ("webToken" in identity) {
    const params = { roleArn: arn, roleSessionName: sessionName, durationSeconds: seconds };
    return fromWebToken({ ...params, webIdentityToken: identity.webToken(), clientConfig })().catch(rethrow);
  }
  const params = { RoleArn: arn, RoleSessionName: sessionName, DurationSeconds: seconds, ExternalId: externalId };
  return fromTemporaryCredentials({ params, masterCredentials: identity, clientConfig })().catch(rethrow);
}

function keysOf(login: Login): AwsKeys {
  const accessKeyId = login.revealField("access_key_id", "aws_access_key_id");
  const secretAccessKey = login.revealField("secret_access_key", "aws_secret_access_key");
  if (!accessKeyId || !secretAccessKey) throw login.unusable("an `access_key_id` and a `secret_access_key`");
  return { accessKeyId, secretAccessKey, sessionToken: login.revealField("session_token", "aws_session_token") };
}
