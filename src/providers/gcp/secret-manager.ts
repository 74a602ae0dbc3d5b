import type { SecretManagerServiceClient } from "@google-cloud/secret-manager";
import * as z from "zod";
import { isLoopbackUrl } from "../../core/loopback.js";
import { Secret } from "../../core/secret.js";
import { regionName } from "../../core/settings.js";
import { ProviderFailure, garbled } from "../failure.js";
import type { ProviderType, Reading } from "../provider.js";
import { isAddress, text } from "../setting-types.js";
import { Variables } from "../variables.js";
import { type GoogleTransport, openClient, rethrow } from "./client.js";
import { crc32c } from "./crc32c.js";
import {
  GOOGLE_LOGIN_KEYS,
  type GoogleLogin,
  googleLoginDefaults,
  googleLoginSettings,
  headersFor,
  logIn,
} from "./login.js";
import { type GoogleNameSettings, PROJECT, type GoogleTarget, parseName } from "./names.js";

const LATEST_ENABLED = "/versions/latest-enabled";
/** The SDK takes no signal, so a list that never ends would go on after the deadline. */
const MAX_PAGES = 1_000;

interface Settings extends GoogleLogin, GoogleNameSettings {
  readonly transport?: GoogleTransport;
}

type CallOptions = NonNullable<Parameters<SecretManagerServiceClient["listSecretVersionsAsync"]>[1]>;

const projectId = text.regex(PROJECT, "must be a project's id");
const isHostAndPort = (value: string): boolean => /^[^/]+$/.test(value) && isAddress(`https://${value}`);

/** Google Secret Manager. */
export const secretManager: ProviderType<Settings, GoogleTarget> = {
  type: "gcp",
  example: "projects/acme/secrets/db#password",
  settings: (context) => ({
    project: z.union([projectId, z.int().transform(String)]).describe("Default: GOOGLE_CLOUD_PROJECT, else gcloud's."),
    project_numbers: z
      .record(z.string().regex(/^\d+$/, "must be a number"), projectId)
      .describe("Project ids by number."),
    regional: z.boolean().describe("False keeps names global when an entry or rule names a region."),
    location: regionName.describe("The Google location of a home region that has another name."),
    endpoint: text
      .refine((value) => isAddress(value) || isHostAndPort(value), "must be an address, or a host and port")
      .describe("Replaces Google's addresses: a URL for REST, or host:port for gRPC."),
    transport: z.enum(["grpc", "rest"]).describe("Default: rest for an `endpoint` that is a URL, else grpc."),
    ...googleLoginSettings(context),
  }),
  defaults(context) {
    const variables = new Variables(context);
    const defaults = googleLoginDefaults(context);
    return {
      ...defaults,
      project:
        variables.text("GOOGLE_CLOUD_PROJECT", "GCP_PROJECT", "GCLOUD_PROJECT") ??
        defaults.gcloud.property("core/project"),
      endpoint: variables.address("NOETL_GCP_SM_ENDPOINT") ?? defaults.gcloud.endpoint("secretmanager"),
      ca: variables.certificate("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH") ?? defaults.ca,
    };
  },
  alternatives: [GOOGLE_LOGIN_KEYS],
  patternProblem(pattern) {
    if (/^projects\/\d+\//.test(pattern))
      return "Name the project by its id, and list its number in `project_numbers`.";
    if (pattern.includes("/versions/")) return "A pattern matches every version. Leave out `/versions/`.";
    return pattern.startsWith("projects/") || pattern.includes("**")
      ? undefined
      : "Begin with `projects/<project>/secrets/`.";
  },
  create(settings, http) {
    const isUrl = settings.endpoint?.includes("://") ?? false;
    const transport = settings.transport ?? (isUrl ? "rest" : "grpc");
    const named = {
      ...settings,
      endpoint: settings.endpoint && withScheme(settings.endpoint, settings.ca !== undefined),
    };
    return {
      parse: (reference, routing) => parseName(reference, named, routing),
      async connect({ endpoint, resource }, login, signal) {
        const token = await logIn(settings, { http, endpoint, login, signal });
        const client = await openClient(http, { endpoint, transport, timeout: settings.timeout });
        const headers = headersFor(token);
        const options = { timeout: settings.timeout, retry: null, autoPaginate: false, otherArgs: { headers } };
        // The SDK writes into the options that it is given.
        const fresh = (): CallOptions => structuredClone(options);
        const place = /\/locations\/[^/]+/.exec(resource)?.[0] ?? "";
        const parent = `projects/${settings.project ?? "-"}${place}`;
        return {
          expiresAt: token.expiresAt,
          read: (target) => read(client, target.resource, fresh),
          check: settings.project
            ? () => client.listSecrets({ parent, pageSize: 1 }, fresh()).catch(rethrow)
            : undefined,
          close: () => client.close(),
        };
      },
    };
  },
};

/** As emulators expect, `host:port` on loopback is plain unless an authority is set. */
function withScheme(endpoint: string, hasAuthority: boolean): string {
  if (endpoint.includes("://")) return endpoint.replace(/\/$/, "");
  return `${isLoopbackUrl(`http://${endpoint}`) && !hasAuthority ? "http" : "https"}://${endpoint}`;
}

async function read(
  client: SecretManagerServiceClient,
  resource: string,
  options: () => CallOptions,
): Promise<Reading> {
  const name = resource.endsWith(LATEST_ENABLED) ? await latestEnabled(client, resource, options) : resource;
  const [{ name: actual, payload }] = await client.accessSecretVersion({ name }, options()).catch(rethrow);
  // Secret Manager stores no empty payload.
  if (!payload?.data?.length) throw garbled();
  const bytes = Buffer.from(payload.data);
  // The SDK does not check it. It is absent from a version that was stored without one.
  const checksum = Number(payload.dataCrc32c?.toString() ?? 0);
  if (checksum !== 0 && checksum !== crc32c(bytes))
    throw new ProviderFailure("transient", "the value does not match its checksum");
  return { content: new Secret(bytes), version: versionIn(actual) };
}

async function latestEnabled(
  client: SecretManagerServiceClient,
  resource: string,
  options: () => CallOptions,
): Promise<string> {
  const parent = resource.slice(0, -LATEST_ENABLED.length);
  let pageToken: string | null | undefined;
  // Versions are listed newest first. A filtered page can be empty and still have a next one.
  for (let page = 0; page < MAX_PAGES; page++) {
    const request = { parent, filter: "state:ENABLED", ...(pageToken && { pageToken }) };
    const [[newest], next] = await client.listSecretVersions(request, options()).catch(rethrow);
    const number = versionIn(newest?.name);
    if (number !== undefined) return `${parent}/versions/${number}`;
    pageToken = next?.pageToken;
    if (!pageToken) throw new ProviderFailure("absent", "no version is enabled");
  }
  throw garbled();
}

function versionIn(name: string | null | undefined): string | undefined {
  return /\/versions\/(\d+)$/.exec(name ?? "")?.[1];
}
