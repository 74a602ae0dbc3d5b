import { join } from "node:path";
import { type ClientSettings, clientSettings } from "../auth/clients/settings.js";
import { type JsonObject, isObject } from "../core/json.js";
import { type SettingsContext, regionName } from "../core/settings.js";
import { parseShape } from "../core/shape.js";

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
  const admin = adminTokenFile && { name: "admin", token: { file: adminTokenFile }, roles: ["admin"], allow: ["**"] };
  const local: JsonObject[] = admin ? [{ ...admin, ...(region && { region }) }] : [];
  const internal = context.env.NOETL_INTERNAL_API_TOKEN ? [internalClient(context)] : [];
  const parse = (client: JsonObject): ClientSettings => clientSettings(context).parse(client);
  const implied = [...local.map((client) => ({ ...parse(client), isLocal: true as const })), ...internal.map(parse)];
  return { written: [...local, ...internal], clients: implied, adminTokenFile };
}

/** NoETL's workers can run anywhere, so their region is unknown unless the operator gives it. */
function internalClient({ env }: SettingsContext): JsonObject {
  const variable = "KEYWARD_INTERNAL_CLIENT_REGION";
  const region = parseShape(regionName.optional(), env[variable] || undefined, "invalid_config", [variable]);
  const token = { env: "NOETL_INTERNAL_API_TOKEN" };
  return { name: "noetl-internal", token, roles: ["resolve"], allow: ["**"], ...(region && { region }) };
}

/** A client as it was written, for the policy document that auditors read. */
export function withoutTokens({ token, token_sha256, ...client }: JsonObject): JsonObject {
  return isObject(client.oidc) ? { ...client, oidc: withoutTokens(client.oidc) } : client;
}
