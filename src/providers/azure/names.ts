import { splitAt } from "../../core/text.js";
import { missingSetting } from "../failure.js";
import { parseField } from "../field.js";
import type { Target } from "../provider.js";
import { type Reference, badReference, checked, oneVersion, pathSegments } from "../reference.js";

export const VAULT_NAME = /^[a-z0-9][a-z0-9-]{0,23}$/i;
export const DEFAULT_DNS_SUFFIX = "vault.azure.net";

const SECRET_URL = /^https:\/\/([^./]+)\.([^/]+)\/secrets\/(.*)$/i;
/** After `#`, hexadecimal digits are a version, as in NoETL. A word such as `face` is a field. */
const VERSION = /^((?=[a-f]*\d)[0-9a-f]{4,}|[a-f]{32})$/i;

export interface AzureNameSettings {
  readonly vault?: string;
  readonly endpoint?: string;
  readonly dns_suffix?: string;
}

export interface AzureTarget extends Target {
  readonly name: string;
  readonly version: string | undefined;
}

/** `[<vault>/]<name>[#<version>]`, `<vault>/<name>/<version>` or the secret's URL. */
export function parseName(reference: Reference, settings: AzureNameSettings): AzureTarget {
  const suffix = settings.dns_suffix ?? DEFAULT_DNS_SUFFIX;
  const [first = "", second, versionInName, extra] = pathSegments(fromUrl(reference.name, suffix) ?? reference.name);
  if (extra !== undefined) throw badReference("has more than a vault, a name and a version");
  const written = second === undefined ? undefined : checked(first, VAULT_NAME, "vault name").toLowerCase();
  const name = checked(second ?? first, /^[a-z0-9-]{1,127}$/i, "secret name: Azure takes letters, digits and `-`");
  const [head, tail] = splitAt(reference.fragment ?? "", "#");
  const [versionInFragment, fragment] = VERSION.test(head) ? [head, tail] : [undefined, reference.fragment];
  const version = oneVersion(reference.version, versionInName, versionInFragment);
  const { vault, ...place } = placeOf(written, settings, suffix);
  const canonical = `${vault}/${name}`.toLowerCase();
  return {
    ...place,
    canonical,
    caseless: true,
    isInDefaultVault: written === undefined,
    resource: `${canonical}/${version ?? ""}`,
    field: parseField(fragment),
    name,
    version: version && checked(version, /^\w{1,64}$/, "version"),
  };
}

function fromUrl(name: string, suffix: string): string | undefined {
  if (!name.includes("://")) return undefined;
  const [, vault = "", domain, path = ""] = SECRET_URL.exec(name) ?? [];
  if (domain?.toLowerCase() !== suffix) throw badReference(`is a URL, but not of a secret at <vault>.${suffix}`);
  // A final slash stands for the latest version.
  return `${vault}/${path.replace(/\/$/, "")}`;
}

function placeOf(
  written: string | undefined,
  { vault: configured, endpoint }: AzureNameSettings,
  suffix: string,
): { vault: string } & Pick<Target, "endpoint" | "ambiguity" | "fault"> {
  if (endpoint === undefined || endpoint.includes("{vault}")) {
    const vault = written ?? configured;
    if (vault) return { vault, endpoint: (endpoint ?? `https://{vault}.${suffix}`).replace("{vault}", vault) };
    const hint = "Set the provider's `vault` or AZURE_KEYVAULT_VAULT, or write `<vault>/<name>`.";
    const fault = missingSetting("No key vault is known.", hint);
    return { vault: "default", endpoint: "", ambiguity: "it names no vault", fault };
  }
  // The endpoint is one vault, so any other name for it would be a second spelling of its secrets.
  const own = configured ?? new RegExp(`^https://([^./]+)\\.${suffix}$`, "i").exec(endpoint)?.[1]?.toLowerCase();
  if (written === undefined || written === own) return { vault: own ?? "default", endpoint };
  if (own !== undefined) throw badReference(`names another vault than \`${own}\`, which the provider's endpoint is`);
  return { vault: written, endpoint, ambiguity: "it names a vault, and the provider has an `endpoint` but no `vault`" };
}
