import { duration } from "../../core/settings.js";
import { missingSetting } from "../failure.js";
import type { ProviderType, Target } from "../provider.js";
import { checked, refuseVersion } from "../reference.js";
import { tokenReading } from "../runtime/oauth.js";
import { address, text } from "../setting-types.js";
import { Variables } from "../variables.js";
import {
  GOOGLE_LOGIN_KEYS,
  type GoogleLogin,
  googleLoginDefaults,
  googleLoginSettings,
  headersFor,
  logIn,
} from "./login.js";
import { CLOUD_PLATFORM, impersonate } from "./tokens.js";

const ACCOUNT = /^(\d{1,30}|[\w.-]{1,64}@[a-z0-9.-]{1,253})$/i;

interface Settings extends GoogleLogin {
  readonly endpoint?: string;
  readonly service_account?: string;
  readonly lifetime?: number;
}

interface AccountTarget extends Target {
  readonly scopes: readonly string[];
}

/** An access token of another service account: `<account>[#<scopes>]`, with `default` for the configured account. */
export const iamCredentials: ProviderType<Settings, AccountTarget> = {
  type: "gcp_iam",
  aliases: ["gcp_iamcredentials"],
  example: "etl@acme.iam.gserviceaccount.com",
  settings: (context) => ({
    endpoint: address.describe("Default: https://iamcredentials.googleapis.com/v1."),
    service_account: text.regex(ACCOUNT, "must be a service account's address").describe("What `default` stands for."),
    lifetime: duration.describe("Of the tokens. Default: 1h."),
    ...googleLoginSettings(context),
  }),
  defaults(context) {
    const variables = new Variables(context);
    const defaults = googleLoginDefaults(context);
    return {
      ...defaults,
      endpoint: variables.address("NOETL_GCP_IAM_CREDENTIALS_ENDPOINT") ?? defaults.gcloud.endpoint("iamcredentials"),
      service_account: variables.text("NOETL_GCP_IMPERSONATE_SA"),
      lifetime: variables.seconds("NOETL_GCP_IAM_LIFETIME_SECS"),
    };
  },
  alternatives: [GOOGLE_LOGIN_KEYS],
  create: (settings, http) => ({
    parse(reference) {
      refuseVersion(reference);
      const account = reference.name === "default" ? settings.service_account : reference.name;
      if (account === undefined) throw missingSetting("No default account is configured.", "Set `service_account`.");
      const canonical = checked(account, ACCOUNT, "service account").toLowerCase();
      const scopes = (reference.fragment ?? CLOUD_PLATFORM)
        .split(/[ ,]+/)
        .map((scope) => checked(scope, /^[\w:/.-]+$/, "scope"));
      return {
        canonical,
        caseless: true,
        ambiguity: canonical.includes("@") ? undefined : "it names a service account by its number",
        endpoint: settings.endpoint ?? "https://iamcredentials.googleapis.com",
        resource: `${canonical}#${scopes.join(" ")}`,
        field: [],
        scopes,
      };
    },
    async connect({ endpoint }, login, loginSignal) {
      const own = await logIn(settings, { http, endpoint, login, signal: loginSignal });
      const accounts = `${endpoint.replace(/\/v1$/, "")}/v1/projects/-/serviceAccounts`;
      const headers = headersFor(own);
      const lifetime = `${Math.ceil((settings.lifetime ?? 3_600_000) / 1_000)}s`;
      return {
        expiresAt: own.expiresAt,
        async read({ canonical, scopes }, signal) {
          const url = `${accounts}/${canonical}:generateAccessToken`;
          return tokenReading(await impersonate(http, { url, headers, signal }, { scope: [...scopes], lifetime }));
        },
      };
    },
  }),
};
