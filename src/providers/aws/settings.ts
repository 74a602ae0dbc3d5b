import * as z from "zod";
import type { SecretSetting, SettingsContext } from "../../core/settings.js";
import type { SettingsShape } from "../provider.js";
import { address, ambient, text } from "../setting-types.js";
import type { Variables } from "../variables.js";

export const AWS_REGION = /^[a-z]{2,4}(-[a-z]+){1,3}-\d{1,2}$/i;
export const ROLE_ARN = /^arn:([a-z-]+):iam::(\d+):role\/(?:[\x21-\x7e]*\/)?([\w+=,.@-]{1,64})$/;

/** What Secrets Manager and STS have in common. */
export interface AwsSettings {
  readonly endpoint?: string;
  readonly region?: string;
  readonly fips?: boolean;
  readonly dualstack?: boolean;
  readonly credentials?: {
    readonly access_key_id: SecretSetting;
    readonly secret_access_key: SecretSetting;
    readonly session_token?: SecretSetting;
  };
  readonly profile?: string;
  readonly web_identity_token?: SecretSetting;
  readonly ambient?: boolean;
  readonly role_arn?: string;
  readonly external_id?: string;
}

/** What the `aws` command's variables and files give, and the configuration has no key for. */
export interface AwsCommandSettings {
  readonly variables?: Variables;
  readonly sharedFiles?: {
    readonly configFilepath?: string;
    readonly filepath?: string;
    /** Undefined when the files have no such profile. */
    readonly profileKeys?: readonly string[];
  };
}

export const AWS_LOGINS = ["credentials", "profile", "web_identity_token"];

export function awsSettings({ secret }: SettingsContext): SettingsShape<AwsSettings> {
  return {
    endpoint: address.describe("Replaces the address of every region."),
    region: text
      .regex(AWS_REGION, "must be an AWS region such as eu-west-1")
      .toLowerCase()
      .describe(
        "Used when the home region is unknown or is not an AWS region. Default: AWS_REGION, else the profile's.",
      ),
    fips: z.boolean().describe("Use FIPS endpoints. Default: AWS_USE_FIPS_ENDPOINT, else the profile's."),
    dualstack: z
      .boolean()
      .describe("Use endpoints that have IPv6. Default: AWS_USE_DUALSTACK_ENDPOINT, else the profile's."),
    credentials: z.strictObject({ access_key_id: secret, secret_access_key: secret, session_token: secret.optional() }),
    profile: text.describe("A profile in the AWS configuration files."),
    web_identity_token: secret.describe("An OIDC token that `role_arn` trusts."),
    ambient,
    role_arn: text.regex(ROLE_ARN, "must be the ARN of a role").describe("The role to assume."),
    external_id: text.describe("Sent when a role is assumed."),
  };
}
