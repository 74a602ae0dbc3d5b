import type { SettingsContext } from "../../core/settings.js";
import { type IniSection, parseIni } from "../ini.js";
import type { CommonSettings } from "../provider.js";
import { withoutFinalSlash } from "../setting-types.js";
import { Variables, fileSetting, readIfPresent } from "../variables.js";
import type { AwsCommandSettings, AwsSettings } from "./settings.js";

/** A service as the variables and a profile's `services` section spell it. */
type Service = "secrets_manager" | "sts";

/** What the `aws` command reads, with its precedence: a variable, then the profile. */
export function awsDefaults(
  context: SettingsContext,
  written: AwsSettings,
  service: Service,
): AwsSettings & AwsCommandSettings & Pick<CommonSettings, "ca"> & { readonly sts_endpoint?: string } {
  const variables = new Variables(context);
  const named = written.profile ?? variables.text("AWS_PROFILE", "AWS_DEFAULT_PROFILE");
  const pathIn = (variable: string, name: string): string | undefined =>
    variables.text(variable)?.replace(/^~\//, () => `${variables.inHome() ?? "~"}/`) ?? variables.inHome(".aws", name);
  const files = {
    configFilepath: pathIn("AWS_CONFIG_FILE", "config"),
    filepath: pathIn("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
  };
  const config = parseIni(readIfPresent(files.configFilepath));
  const name = named ?? "default";
  const sections = [
    name === "default" ? config.get(name) : undefined,
    config.get(`profile ${name}`),
    parseIni(readIfPresent(files.filepath)).get(name),
  ].filter((section) => section !== undefined);
  const profile: IniSection = new Map(sections.flatMap((section) => [...section]));

  const setting = (key: string): string | undefined => variables.text(`AWS_${key.toUpperCase()}`) ?? profile.get(key);
  const isTrue = (key: string): boolean => setting(key)?.toLowerCase() === "true";
  const endpointOf = (id: Service): string | undefined => {
    const url =
      variables.text(`AWS_ENDPOINT_URL_${id.toUpperCase()}`, "AWS_ENDPOINT_URL") ??
      config.get(`services ${profile.get("services") ?? ""}`)?.get(`${id}.endpoint_url`) ??
      profile.get("endpoint_url");
    return url === undefined || isTrue("ignore_configured_endpoint_urls") ? undefined : withoutFinalSlash(url);
  };

  const access_key_id = variables.secret("AWS_ACCESS_KEY_ID");
  const secret_access_key = variables.secret("AWS_SECRET_ACCESS_KEY");
  const session_token = variables.secret("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN");
  const credentials = access_key_id && secret_access_key && { access_key_id, secret_access_key, session_token };
  const bundle = setting("ca_bundle");
  return {
    region: variables.text("AWS_REGION", "AWS_DEFAULT_REGION") ?? profile.get("region"),
    endpoint: endpointOf(service),
    sts_endpoint: endpointOf("sts"),
    fips: isTrue("use_fips_endpoint"),
    dualstack: isTrue("use_dualstack_endpoint"),
    credentials,
    profile: credentials ? undefined : named,
    ca: bundle === undefined ? undefined : fileSetting(bundle),
    // Only the keys are kept, since the values are secrets.
    sharedFiles: { ...files, profileKeys: sections.length > 0 ? [...profile.keys()] : undefined },
    variables,
  };
}
