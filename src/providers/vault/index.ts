import type { ProviderType } from "../provider.js";
import { badReference, checked, pathSegments } from "../reference.js";
import { openVault } from "./api.js";
import { vaultDefaults } from "./defaults.js";
import { renewLease, revokeLease } from "./lease.js";
import { DEFAULT_MOUNT, INTERNAL_MOUNTS, Mounts } from "./mounts.js";
import { VaultSession, type VaultTarget } from "./session.js";
import { type VaultSettings, vaultSettings } from "./settings.js";
import { logIn } from "./token.js";

/** HashiCorp Vault: `[<mount>/]<path>`, written as for `vault kv get` or `vault read`. */
export const vault: ProviderType<VaultSettings, VaultTarget> = {
  type: "vault",
  example: "secret/app/db#password",
  settings: vaultSettings,
  defaults: vaultDefaults,
  alternatives: [
    ["address", "endpoint"],
    ["token", "approle", "kubernetes"],
  ],
  patternProblem(pattern) {
    const segments = pattern.split("/");
    if (!/\/|\*\*/.test(pattern)) return `Begin with the mount, as in \`${DEFAULT_MOUNT}/${pattern}\`.`;
    if (segments.includes("")) return "Leave out the empty segment. For all below a path, end with `/**`.";
    // Vault's own policies are written with it, so a pattern that has it is most likely copied from one.
    return segments[1] === "data"
      ? "Write the path as for `vault kv get`, without the API's `data/`. For a folder of that name, write `data*`."
      : undefined;
  },
  create: (settings, http) => ({
    parse({ name, version }) {
      const canonical = name.includes("/") ? name : `${settings.mount ?? DEFAULT_MOUNT}/${name}`;
      const [root = ""] = pathSegments(canonical);
      if (INTERNAL_MOUNTS.includes(root)) throw badReference(`is under \`${root}/\`, which holds Vault's own workings`);
      return {
        canonical,
        endpoint: settings.address ?? settings.endpoint ?? "http://127.0.0.1:8200",
        version: version && checked(version, /^[1-9]\d{0,14}$/, "version number"),
        unwrap: true,
      };
    },
    async connect({ endpoint }, login, signal) {
      const api = await openVault(http, endpoint, settings);
      const token = await logIn(api, { ...settings, endpoint }, login, signal);
      return new VaultSession(api, token, new Mounts(api, settings), endpoint);
    },
    leases: {
      renew: async (lease, signal) => renewLease(await openVault(http, lease.endpoint, settings), lease, signal),
      revoke: async (lease, signal) => revokeLease(await openVault(http, lease.endpoint, settings), lease, signal),
    },
  }),
};
