import { join } from "node:path";
import { type ClientSettings, clientSettings } from "../auth/clients/settings.js";
import { type JsonObject, isObject } from "../core/json.js";
import type { SettingsContext } from "../core/settings.js";

export interface ImpliedClients {
  /** As they would be written in the configuration. */
  readonly written: readonly JsonObject[];
  readonly clients: readonly ClientSettings[];
  readonly adminTokenFile: string | undefined;
}

interface Written {
  readonly clients: readonly ClientSettings[];
  readonly data: string;
  readonly region?: string | undefined;
}

/** The clients that exist without being written: `admin` when there is no other, and NoETL's workers. */
export function impliedClients({ clients, data, region }: Written, context: SettingsContext): ImpliedClients {
  const adminTokenFile = clients.length === 0 ? join(data, "admin.token") : undefined;
  const written: JsonObject[] = [];
  if (adminTokenFile) written.push({ name: "admin", token: { file: adminTokenFile }, roles: ["admin"], allow: ["**"] });
  if (context.env.NOETL_INTERNAL_API_TOKEN) {
    const token = { env: "NOETL_INTERNAL_API_TOKEN" };
    written.push({ name: "noetl-internal", token, roles: ["resolve"], allow: ["**"], ...(region && { region }) });
  }
  const parse = (client: JsonObject): ClientSettings => ({
    ...clientSettings(context).parse(client),
    regionAssumed: true,
  });
  return { written, clients: written.map(parse), adminTokenFile };
}

/** A client as it was written, for the policy document that auditors read. */
export function withoutTokens({ token, token_sha256, ...client }: JsonObject): JsonObject {
  return isObject(client.oidc) ? { ...client, oidc: withoutTokens(client.oidc) } : client;
}
