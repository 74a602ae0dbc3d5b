import type { AwsKey } from "../../core/sigv4.js";
import { missingSetting } from "../failure.js";
import type { Sender } from "../runtime/http.js";
import { type Login, revealSetting, revealToken } from "../runtime/login.js";
import { failureInText } from "../runtime/program.js";
import { LoginTransport, NO_IDENTITY, identityHint } from "../runtime/sdk-login.js";
import { requireAmbient } from "../setting-types.js";
import { unsupported } from "../variables.js";
import { type ClientConfig, namedFailure, rethrow, transportConfig } from "./client.js";
import type { AwsCommandSettings, AwsSettings } from "./settings.js";

const PROFILE_LOGIN = /^(aws_access_key_id|role_arn|credential_process|sso_account_id|login_session)$/;
const CONTAINER_VARIABLES = ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
const LOGINS = "the provider's `credentials` or `profile`";

export const DEFAULT_SESSION_NAME = "keyward";

export interface AwsKeys extends AwsKey {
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

interface IdentityRequest {
  readonly http: Sender;
  readonly target: { readonly endpoint: string; readonly scope: string };
  readonly login: Login | undefined;
  readonly signal: AbortSignal;
}

export async function findIdentity(settings: AwsSettings, request: IdentityRequest): Promise<AwsIdentity> {
  const { credentials, web_identity_token } = settings;
  const { login } = request;
  if (login) return keysOf(login);
  if (web_identity_token) return { webToken: () => revealToken(web_identity_token) };
  if (credentials) {
    return {
      accessKeyId: revealSetting(credentials.access_key_id),
      secretAccessKey: revealSetting(credentials.secret_access_key),
      sessionToken: credentials.session_token && revealSetting(credentials.session_token),
    };
  }
  return machineKeys(settings, request);
}

/** A profile's login, or else the machine's: a web identity, a container's role or an instance's. */
async function machineKeys(
  { profile, ambient, sharedFiles: { profileKeys, ...files } = {}, variables }: AwsSettings & AwsCommandSettings,
  { http, target, signal }: IdentityRequest,
): Promise<AwsKeys> {
  const usesProfile = profileKeys ? profileKeys.some((key) => PROFILE_LOGIN.test(key)) : profile !== undefined;
  if (profile === undefined || !usesProfile) requireAmbient(ambient, target.endpoint, LOGINS);
  const title = `the AWS profile \`${profile ?? "default"}\``;
  if (profileKeys?.includes("mfa_serial") && profileKeys.includes("role_arn")) {
    throw unsupported(`\`mfa_serial\`, which ${title} has`, "Use a profile that asks for no code.");
  }
  const sdk = await import("@aws-sdk/credential-providers");
  const transport = new LoginTransport(http);
  const clientConfig = transportConfig(transport, signal);
  // The region is the caller's, and not in `clientConfig`, where it would replace a profile's `sso_region`.
  const callerClientConfig = { ...clientConfig, region: () => Promise.resolve(target.scope) };
  const options = { ...files, profile, ignoreCache: true, clientConfig };
  // The SDK's chain goes on to the next source when one fails: it would hide the cause, and change keyward's identity.
  const usesContainer = variables?.text(...CONTAINER_VARIABLES) && !variables.text("AWS_WEB_IDENTITY_TOKEN_FILE");
  try {
    if (usesProfile) return await sdk.fromIni(options)({ callerClientConfig });
    if (usesContainer) return await sdk.fromHttp({ maxRetries: 0 })();
    return await sdk.fromNodeProviderChain(options)({ callerClientConfig });
  } catch (error) {
    const known = transport.failure && (namedFailure(error) ?? transport.failure);
    if (known) throw known;
    if (!usesProfile) throw failureInText(String(error), NO_IDENTITY, identityHint("aws configure", LOGINS));
    const hint = "Check it with `aws sts get-caller-identity`, and log in again if it has expired.";
    throw profileKeys
      ? failureInText(String(error), `${title} gave no login`, hint)
      : missingSetting(`There is no AWS profile \`${String(profile)}\`.`, "Check its name in ~/.aws/config.");
  }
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
