import type { GetSecretValueCommandOutput } from "@aws-sdk/client-secrets-manager";
import { KeywardError } from "../../core/errors.js";
import { isLoopbackUrl } from "../../core/loopback.js";
import { BinarySecret, Secret } from "../../core/secret.js";
import { garbled, missingSetting } from "../failure.js";
import type { ProviderType, Reading } from "../provider.js";
import { badReference, checked } from "../reference.js";
import type { Http } from "../runtime/http.js";
import type { Login } from "../runtime/login.js";
import { LoginTransport } from "../runtime/sdk-login.js";
import { address } from "../setting-types.js";
import { Variables } from "../variables.js";
import { clientConfig, rethrow } from "./client.js";
import { awsDefaults } from "./defaults.js";
import { DEFAULT_SESSION_NAME, type AwsKeys, assumeRole, findIdentity } from "./identity.js";
import { type AwsTarget, routeAws, serviceUrl, splitRegion } from "./region.js";
import { AWS_LOGINS, AWS_REGION, type AwsSettings, awsSettings } from "./settings.js";

const SECRET_ARN = /^arn:[a-z-]+:secretsmanager:([^:]*):\d+:secret:(.*)$/;
const SECRET_NAME = /^[\w/+=.@!-]{1,512}$/;
/** What Secrets Manager adds to a secret's name to make its ARN. */
const ARN_SUFFIX = /(?<=.)-[a-z0-9]{6}$/i;
const VERSION_ID = /^[\w-]{32,64}$/;

interface Settings extends AwsSettings {
  readonly sts_endpoint?: string;
}

interface SecretTarget extends AwsTarget {
  /** The name or ARN, exactly as it was written. */
  readonly resource: string;
  readonly version: string | undefined;
}

/** AWS Secrets Manager: `[<region>:]<name>` or an ARN. */
export const secretsManager: ProviderType<Settings, SecretTarget> = {
  type: "aws",
  aliases: ["aws_sm"],
  example: "prod/db#password",
  settings: (context) => ({ ...awsSettings(context), sts_endpoint: address.describe("Where `role_arn` is assumed.") }),
  defaults(context, written) {
    const defaults = awsDefaults(context, written, "secrets_manager");
    return { ...defaults, endpoint: new Variables(context).address("NOETL_AWS_SM_ENDPOINT") ?? defaults.endpoint };
  },
  alternatives: [AWS_LOGINS],
  patternProblem: (pattern) =>
    pattern.startsWith("arn:")
      ? "Write the secret's name, which matches its ARN too, or `<region>:<name>`."
      : undefined,
  create: (settings, http) => ({
    parse({ name: written, version }, routing) {
      const [prefix, resource] = splitRegion(written);
      const { region = prefix, name } = resource.startsWith("arn:") ? parseArn(resource) : { name: resource };
      if (prefix !== undefined && prefix !== region) throw badReference("names two regions");
      const canonical = checked(name, SECRET_NAME, "secret name or region");
      const route = routeAws("secretsmanager", settings, routing);
      return { ...route, canonical, aliases: [`${route.scope}:${canonical}`], region, resource, version };
    },
    async connect(target, login, signal) {
      const credentials = await logIn(settings, http, target, login, signal);
      const sdk = await import("@aws-sdk/client-secrets-manager");
      const client = new sdk.SecretsManagerClient({
        ...clientConfig(http, target.scope, target.endpoint),
        credentials,
      });
      return {
        expiresAt: credentials.expiration?.getTime(),
        async read({ resource, version, canonical }, abortSignal) {
          const selector = VERSION_ID.test(version ?? "") ? { VersionId: version } : { VersionStage: version };
          const command = new sdk.GetSecretValueCommand({ SecretId: resource, ...selector });
          return readingOf(await client.send(command, { abortSignal }).catch(rethrow), canonical);
        },
        check: (abortSignal) =>
          client.send(new sdk.ListSecretsCommand({ MaxResults: 1 }), { abortSignal }).catch(rethrow),
      };
    },
  }),
};

function parseArn(arn: string): { region?: string; name: string } {
  const [, region = "", rest = ""] = SECRET_ARN.exec(arn) ?? [];
  if (!AWS_REGION.test(region)) throw badReference("is not the ARN of a secret");
  return { region: region.toLowerCase(), name: rest.replace(ARN_SUFFIX, "") };
}

async function logIn(
  settings: Settings,
  http: Http,
  target: AwsTarget,
  login: Login | undefined,
  signal: AbortSignal,
): Promise<AwsKeys> {
  const identity = await findIdentity(settings, { http, target, login, signal });
  // An entry's own login stands in for the provider's, role and all.
  if (settings.role_arn !== undefined && !login) {
    const usual = isLoopbackUrl(target.endpoint) ? target.endpoint : serviceUrl("sts", target.scope, settings);
    const role = { arn: settings.role_arn, sessionName: DEFAULT_SESSION_NAME, externalId: settings.external_id };
    const endpoint = settings.sts_endpoint ?? usual;
    return assumeRole(identity, role, clientConfig(new LoginTransport(http), target.scope, endpoint, signal));
  }
  if ("webToken" in identity) throw missingSetting("`web_identity_token` needs a role.", "Set `role_arn`.");
  return identity;
}

function readingOf(
  { Name, VersionId, SecretString, SecretBinary }: GetSecretValueCommandOutput,
  canonical: string,
): Reading {
  // An ARN without its suffix looks complete when the name ends like one, as `shop-tokens` does.
  // Rules and grants were then matched with the wrong name.
  if (Name !== undefined && Name !== canonical) {
    const message = "The reference leads to a secret of another name, as an incomplete ARN can.";
    throw new KeywardError("invalid_reference", message, "Write the secret's name, or its complete ARN.");
  }
  const value: unknown = SecretString ?? SecretBinary;
  if (typeof value !== "string" && !(value instanceof Uint8Array)) throw garbled();
  return { content: typeof value === "string" ? new Secret(value) : new BinarySecret(value), version: VersionId };
}
