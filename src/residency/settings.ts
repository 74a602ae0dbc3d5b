import * as z from "zod";
import { destinationList } from "../core/destination.js";
import { isObject, parseJson } from "../core/json.js";
import { isExposed } from "../core/loopback.js";
import type { Network } from "../core/network/index.js";
import { type SecretSetting, type SettingsContext, regionName, complain } from "../core/settings.js";
import { address, deadline, pem } from "../providers/setting-types.js";
import { isCountryCode } from "./geography.js";
import { TENANT } from "./tenants.js";

export const modes = ["none", "advisory", "strict"] as const;
export type Mode = (typeof modes)[number];

/** The country of each region that keyward does not know. Yields upper case. */
export const regionCountries = z.record(
  regionName,
  z
    .string()
    .toUpperCase()
    .refine(isCountryCode, {
      error: "must be an ISO 3166 country code",
      params: { hint: "Write two letters, such as DE or GB." },
    }),
);

/** Yields lower case. Whether an `in:` names anything depends on the configuration, and is checked with it. */
export const placeName = z
  .string()
  .regex(/^(in:)?[a-z0-9][a-z0-9_-]{0,62}$/i, "must be a region such as eu-west-1, or a place such as in:eu")
  .toLowerCase();

/** The keys that entries and rules share. */
export const policyShape = {
  region: regionName.optional().describe("The secret's home region."),
  residency: z.enum(modes).optional().describe("`advisory` records a read from elsewhere; `strict` refuses it."),
  allowed_regions: z
    .array(placeName)
    .optional()
    .describe("Places besides home where the secret may be read, such as `in:eu`."),
  replicas: z
    .array(regionName)
    .optional()
    .describe("Regions where the same reference is a copy, to read when home is down."),
  no_broker_fallback: z.boolean().optional().describe("A strict secret is never brokered out of its regions."),
  destinations: destinationList.optional(),
};

export const allowFreeCode = z
  .boolean()
  .optional()
  .describe("Hand the credential to a playbook's own code, although that code can ignore `destinations`.");

const referenceGlob = z
  .string()
  .regex(/^[a-z0-9_*-]+:./, "must be a provider type and a glob, such as vault:secret/**");

export const ruleSchema = z
  .strictObject({
    match: z
      .union([referenceGlob, z.array(referenceGlob).min(1)])
      .describe(
        "`type:reference` globs over canonical references, without field or version. One `{tenant}` takes the home from `tenants`.",
      ),
    provider: z.string().optional().describe("Only this configured provider."),
    ...policyShape,
    allow_free_code: allowFreeCode,
  })
  .superRefine((rule, context) => {
    const globs = [rule.match].flat();
    const byTenant = globs.filter((glob) => glob.includes(TENANT)).length;
    if (byTenant === 0) {
      const needsHome = (rule.residency ?? "none") !== "none" || (rule.allowed_regions ?? rule.replicas);
      if (needsHome && rule.region === undefined)
        complain(context, [], "has a policy but no home region", "Add `region`.");
      return;
    }
    if (byTenant < globs.length)
      complain(context, ["match"], `has ${TENANT} in only some of its globs`, "Split the rule in two.");
    for (const key of ["region", "allowed_regions", "replicas"] as const) {
      if (rule[key])
        complain(context, [key], `cannot go with ${TENANT}`, "Remove it. Each tenant's regions come from its row.");
    }
  });

export type Rule = z.output<typeof ruleSchema>;

export interface Broker {
  readonly url: string;
  readonly token?: SecretSetting | undefined;
  readonly ca?: SecretSetting | undefined;
  readonly cert?: SecretSetting | undefined;
  readonly key?: SecretSetting | undefined;
  /** In milliseconds. */
  readonly timeout: number;
  readonly network: Network;
}

export interface ResidencySettings {
  readonly rules: readonly Rule[];
  readonly brokers: Readonly<Record<string, Broker>>;
  readonly brokering: boolean;
  readonly regions: Readonly<Record<string, string>>;
  readonly jurisdictions: Readonly<Record<string, readonly string[]>>;
  readonly tenants?: { readonly file: string } | undefined;
}

type Shape<Settings> = { [Key in keyof Settings]-?: z.ZodType<Settings[Key]> };

/** The configuration's top-level keys about residency. */
export function residencyShape(context: SettingsContext): Shape<ResidencySettings> {
  return {
    rules: z.array(ruleSchema).default([]).describe("Policies that bind every entry that reaches a matching secret."),
    brokers: z
      .record(regionName, brokerSchema(context))
      .prefault(() => brokersFromEnvironment(context))
      .describe("The keyward to ask for each home region. Default: NOETL_SECRET_BROKER_REGISTRY."),
    brokering: z.boolean().default(true).describe("When false, this server neither asks a broker nor acts as one."),
    regions: regionCountries.default({}).describe("The country of each region that keyward does not know."),
    jurisdictions: z
      .record(regionName, z.array(placeName).min(1))
      .default({})
      .describe("Lists of places, each of which is then written `in:<name>`."),
    tenants: z
      .strictObject({
        file: context.path.describe(
          "A CSV file with the columns `tenant`, `region` and, optionally, `allowed_regions`.",
        ),
      })
      .optional()
      .describe("The home of each tenant, for rules with `{tenant}`."),
  };
}

function brokerSchema(context: SettingsContext): z.ZodType<Broker> {
  return z
    .strictObject({
      url: address.describe("The broker's base URL."),
      token: context.secret.optional().describe("The token of a `peer` client there."),
      ca: pem(context).optional().describe("Certificates to trust, in place of the system's: a file or PEM text."),
      cert: pem(context).optional().describe("A client certificate: a file or PEM text."),
      key: pem(context).optional().describe("The client certificate's key: a file or PEM text."),
      allow_http: z.boolean().optional().describe("Allow plain HTTP to a host other than loopback."),
      timeout: deadline
        .prefault(context.env.NOETL_SECRET_BROKER_TIMEOUT_SECS || "10s")
        .describe("The deadline of one call."),
    })
    .refine(({ url, allow_http }) => allow_http === true || !isExposed(url), {
      path: ["url"],
      error: "is plain HTTP, so anyone on the way could take the token and have secrets sealed to their own key",
      params: {
        hint: "Use https, or give the broker `allow_http: true` under `brokers` if the network itself encrypts.",
      },
    })
    .refine(({ cert, key }) => !cert === !key, {
      error: "has only one of `cert` and `key`",
      params: { hint: "Give both, or neither." },
    })
    .transform((broker) => ({ ...broker, network: context.network }));
}

/** NoETL's registry holds only URLs, so the internal token identifies this server. */
function brokersFromEnvironment({ env }: SettingsContext): Record<string, unknown> {
  const variable = "NOETL_SECRET_BROKER_REGISTRY";
  const registry = parseJson(env[variable] || "{}");
  // A registry that cannot be read fails the schema under its own name, where a silent default would hide it.
  if (!isObject(registry)) return { [variable]: env[variable] };
  const token = env.NOETL_INTERNAL_API_TOKEN ? { env: "NOETL_INTERNAL_API_TOKEN" } : undefined;
  const brokers = Object.entries(registry).filter(([, url]) => url !== "");
  return Object.fromEntries(brokers.map(([region, url]) => [region, { url, token }]));
}
