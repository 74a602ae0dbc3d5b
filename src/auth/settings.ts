import type { ClientSettings } from "./clients/settings.js";

/** What authentication needs of the configuration. */
export interface AuthSettings {
  readonly clients: readonly ClientSettings[];
  readonly tls?: { readonly require_certificate: boolean } | undefined;
  readonly behind_proxy: boolean;
  /** The server's region. */
  readonly region: string | undefined;
  /** With no client configured, the file that holds the token of the client `admin`. The server makes it. */
  readonly adminTokenFile: string | undefined;
}
