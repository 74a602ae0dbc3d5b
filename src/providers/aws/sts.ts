import { Secret } from "../../core/secret.js";
import { duration } from "../../core/settings.js";
import { splitAt } from "../../core/text.js";
import { garbled, missingSetting } from "../failure.js";
import { parseField } from "../field.js";
import type { ProviderType } from "../provider.js";
import { badReference, checked, refuseVersion } from "../reference.js";
import { versionByExpiry } from "../runtime/oauth.js";
import { Variables } from "../variables.js";
import { clientConfig } from "./client.js";
import { awsDefaults } from "./defaults.js";
import { DEFAULT_SESSION_NAME, type AwsRole, assumeRole, findIdentity } from "./identity.js";
import { type AwsTarget, routeAws, splitRegion } from "./region.js";
import { AWS_LOGINS, type AwsSettings, ROLE_ARN, awsSettings } from "./settings.js";

const FIELD = /^([/*]|(access_key_id|secret_access_key|session_token)$)/;

interface Settings extends AwsSettings {
  readonly lifetime?: number;
}

interface RoleTarget extends AwsTarget {
  readonly role: AwsRole;
}

/** Temporary AWS keys: `[<region>:]<role ARN>[#<session name>][#<field>]`, with `default` for the configured role. */
export const sts: ProviderType<Settings, RoleTarget> = {
  type: "aws_sts",
  aliases: ["aws_iam"],
  example: "arn:aws:iam::123456789012:role/etl",
  settings: (context) => ({ ...awsSettings(context), lifetime: duration.describe("Of the keys. Default: 1h.") }),
  defaults(context, written) {
    const variables = new Variables(context);
    const defaults = awsDefaults(context, written, "sts");
    return {
      ...defaults,
      region: defaults.region ?? "us-east-1",
      endpoint: variables.address("NOETL_AWS_STS_ENDPOINT_OVERRIDE") ?? defaults.endpoint,
      role_arn: variables.text("AWS_ROLE_ARN"),
      web_identity_token: variables.secretFile("AWS_WEB_IDENTITY_TOKEN_FILE"),
      lifetime: variables.seconds("NOETL_AWS_STS_DURATION_SECS"),
    };
  },
  alternatives: [AWS_LOGINS],
  patternProblem: (pattern) =>
    /:role\/.*\//.test(pattern) ? "Leave out the role's path: its name alone identifies it." : undefined,
  create: (settings, http) => ({
    parse(reference, routing) {
      refuseVersion(reference);
      const [region, written] = splitRegion(reference.name);
      const arn = written === "default" ? settings.role_arn : written;
      if (arn === undefined) throw missingSetting("No default role is configured.", "Set `role_arn` or AWS_ROLE_ARN.");
      const [, partition, account, name] = ROLE_ARN.exec(arn) ?? [];
      if (!partition || !account || !name) throw badReference("is neither the ARN of a role nor `default`");
      const [sessionName, field] = splitFragment(reference.fragment);
      const seconds = Math.ceil((settings.lifetime ?? 3_600_000) / 1_000);
      return {
        ...routeAws("sts", settings, routing),
        // A role's name is unique in its account, whatever its path and letter case.
        canonical: `arn:${partition}:iam::${account}:role/${name.toLowerCase()}`,
        caseless: true,
        region,
        resource: `${arn}#${sessionName}`,
        field: parseField(field),
        role: { arn, sessionName, seconds, externalId: settings.external_id },
      };
    },
    async connect(target, login, loginSignal) {
      const identity = await findIdentity(settings, { http, target, login, signal: loginSignal });
      return {
        expiresAt: "webToken" in identity ? undefined : identity.expiration?.getTime(),
        async read({ role, scope, endpoint }, signal) {
          const keys = await assumeRole(identity, role, clientConfig(http, scope, endpoint, signal));
          if (!keys.sessionToken || !keys.expiration) throw garbled();
          const content = {
            access_key_id: new Secret(keys.accessKeyId),
            secret_access_key: new Secret(keys.secretAccessKey),
            session_token: new Secret(keys.sessionToken),
          };
          const expiresAt = keys.expiration.getTime();
          return { content, type: "aws", expiresAt, version: versionByExpiry(expiresAt) };
        },
      };
    },
  }),
};

function splitFragment(fragment: string | undefined): [sessionName: string, field: string | undefined] {
  if (fragment === undefined || FIELD.test(fragment)) return [DEFAULT_SESSION_NAME, fragment];
  const [sessionName, field] = splitAt(fragment, "#");
  return [checked(sessionName, /^[\w+=,.@-]{2,64}$/, "session name"), field];
}
