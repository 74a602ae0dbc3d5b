import { join } from "node:path";
import type { KeywardError } from "../../core/errors.js";
import { missingSetting } from "../failure.js";
import { parseIni } from "../ini.js";
import { withoutFinalSlash } from "../setting-types.js";
import { type Variables, readIfPresent } from "../variables.js";

interface AzureCloud {
  readonly authority?: string;
  readonly dns_suffix?: string;
  readonly fault?: KeywardError;
}

const KNOWN_CLOUDS = new Map<string, AzureCloud>([
  ["azurecloud", {}],
  ["azurechinacloud", { authority: "https://login.chinacloudapi.cn", dns_suffix: "vault.azure.cn" }],
  ["azureusgovernment", { authority: "https://login.microsoftonline.us", dns_suffix: "vault.usgovcloudapi.net" }],
]);

/** The cloud that `az cloud set` chose, which may be one from `az cloud register`. */
export function activeCloud(variables: Variables): AzureCloud {
  const directory = variables.text("AZURE_CONFIG_DIR") ?? variables.inHome(".azure");
  const read = (name: string): ReturnType<typeof parseIni> =>
    parseIni(readIfPresent(directory && join(directory, name)));
  const name = variables.text("AZURE_CLOUD_NAME") ?? read("config").get("cloud")?.get("name") ?? "AzureCloud";
  const registered = read("clouds.config").get(name);
  const known = KNOWN_CLOUDS.get(name.toLowerCase());
  const authority = registered?.get("endpoint_active_directory") ?? known?.authority;
  const dns_suffix = registered?.get("suffix_keyvault_dns")?.replace(/^\./, "") ?? known?.dns_suffix;
  if (known ?? (authority && dns_suffix)) return { authority: authority && withoutFinalSlash(authority), dns_suffix };
  const hint = "Set AZURE_CLOUD_NAME=AzureCloud for keyward, and the provider's `authority` and `dns_suffix`.";
  return { fault: missingSetting(`keyward does not know the addresses of az's cloud \`${name}\`.`, hint) };
}
