import type { ProviderType, Target } from "../provider.js";
import { badReference, checked, refuseVersion } from "../reference.js";
import { tokenReading } from "../runtime/oauth.js";
import { address, text } from "../setting-types.js";
import { Variables } from "../variables.js";
import { type AzureLogin, DEFAULT_AUTHORITY, azureLoginDefaults, azureLoginSettings, requestToken } from "./login.js";

/** What stands before `://` is a scheme, not a tenant. */
const TENANT_AND_SCOPE = /^(?:([a-z0-9][a-z0-9.-]*):(?!\/\/))?(.*)$/i;
const SCOPE = /^\w[\w:/.@-]*$/;

interface Settings extends AzureLogin {
  readonly endpoint?: string;
  readonly scope?: string;
}

interface ScopeTarget extends Target {
  readonly tenant: string | undefined;
  readonly wanted: string;
}

/** A Microsoft Entra access token: `[<tenant>:]<scope>`, with `default` for the configured scope. */
export const entraToken: ProviderType<Settings, ScopeTarget> = {
  type: "azure_oauth",
  aliases: ["azure_aad"],
  example: "https://graph.microsoft.com/.default",
  settings: (context) => ({
    ...azureLoginSettings(context),
    endpoint: address.describe("Another name for `authority`."),
    scope: text.describe("What `default` stands for. Default: https://graph.microsoft.com/.default."),
  }),
  defaults: (context) => ({
    ...azureLoginDefaults(context),
    scope: new Variables(context).text("NOETL_AZURE_OAUTH_SCOPE"),
  }),
  alternatives: [
    ["authority", "endpoint"],
    ["credentials", "metadata_url"],
  ],
  create: (settings, http) => ({
    parse(reference) {
      refuseVersion(reference);
      if (reference.fragment !== undefined) throw badReference("names a field, and a token has none");
      const [, tenant, written = ""] = TENANT_AND_SCOPE.exec(reference.name) ?? [];
      const fallback = settings.scope ?? "https://graph.microsoft.com/.default";
      const wanted = checked(written === "default" ? fallback : written, SCOPE, "scope");
      const own = settings.credentials?.tenant_id.toLowerCase();
      const canonical = wanted.toLowerCase().replace(/\/{2,}\.default$/, "/.default");
      const named = tenant?.toLowerCase() ?? own;
      return {
        canonical: named === own ? canonical : `${String(named)}:${canonical}`,
        aliases: own !== undefined && named === own ? [`${own}:${canonical}`] : [],
        caseless: true,
        ambiguity: ambiguityOf(named !== own, canonical),
        endpoint: settings.authority ?? settings.endpoint ?? DEFAULT_AUTHORITY,
        resource: `${tenant ?? ""}:${wanted}`,
        tenant,
        wanted,
      };
    },
    connect: ({ endpoint }, login) =>
      Promise.resolve({
        async read({ tenant, wanted }, signal) {
          const request = { http, endpoint, scope: wanted, tenant, login, signal };
          return tokenReading(await requestToken({ ...settings, authority: endpoint }, request));
        },
      }),
  }),
};

/** A tenant has an id and domains, and an API has an application id and URIs. */
function ambiguityOf(namesOtherTenant: boolean, scope: string): string | undefined {
  if (namesOtherTenant) return "it names a tenant in another way than the provider's `credentials` do";
  return scope.includes("://") ? undefined : "it names an API by its application id";
}
