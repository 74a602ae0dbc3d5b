import * as z from "zod";
import { KeywardError } from "../core/errors.js";
import { isObject, mapValues, own } from "../core/json.js";
import { type SettingsContext, regionName, complain } from "../core/settings.js";
import { didYouMean } from "../core/suggest.js";
import { builtInTypes } from "./built-in.js";
import type { CommonSettings, ProviderType } from "./provider.js";
import { DEFAULT_RETRY_POLICY } from "./runtime/retry.js";
import { MAX_ATTEMPTS, deadline, pem, text } from "./setting-types.js";

export interface ProviderSettings {
  readonly name: string;
  readonly type: ProviderType;
  /** The configuration names it. Otherwise it runs on its defaults. */
  readonly configured: boolean;
  readonly base: CommonSettings;
  /** Complete settings: `base`, overlaid with what the region sets. */
  readonly regions: ReadonlyMap<string, CommonSettings>;
}

/** Those in the configuration first, then each type that it leaves out. */
export type ProvidersSettings = readonly ProviderSettings[];

type Layer = Readonly<Record<string, unknown>>;
type Written = Layer & { readonly type?: string; readonly regions?: Readonly<Record<string, Layer>> };

/** The `providers` key, which may be absent. One of `extraTypes` replaces a built-in type of its name. */
export function providersSettings(
  context: SettingsContext,
  extraTypes: readonly ProviderType[] = [],
): z.ZodType<ProvidersSettings> {
  const types = [...new Map([...builtInTypes, ...extraTypes].map((type) => [type.type, type])).values()];
  const byName = new Map(types.flatMap((type) => namesOf(type).map((name) => [name, type] as const)));
  // Lazy, so that a command does not build the schemas of providers that its configuration leaves out.
  const underOwnName = [...byName].map(([name, type]) => {
    const schema = z.lazy(() => providerSchema(type, z.literal(namesOf(type)).optional(), context));
    return [name, schema.nullish()] as const;
  });
  const underOtherName = z.lazy(() => {
    const schemas = types.map((type) => providerSchema(type, z.literal(namesOf(type)), context));
    return z.discriminatedUnion("type", schemas as [z.ZodObject]);
  });
  const providers = z.object(Object.fromEntries(underOwnName)).catchall(underOtherName);
  return z
    .preprocess((value, issues) => checkNames(value, [...byName.keys()], issues), providers)
    .transform((written) => resolveSettings(written as Record<string, Written | null>, types, context))
    .default(() => resolveSettings({}, types, context))
    .describe("Secret backends. The key is what an entry's `provider` names, and `type` defaults to it.");
}

export function namesOf({ type, aliases = [] }: ProviderType): string[] {
  return [type, ...aliases];
}

function providerSchema(type: ProviderType, typeKey: z.ZodType, context: SettingsContext): z.ZodObject {
  const layer = z
    .strictObject({
      timeout: deadline.describe("The time for one read, with its login and retries. Default: 10s."),
      attempts: z
        .int()
        .min(1)
        .max(MAX_ATTEMPTS)
        .describe("How often a read is tried when it may pass next time. Default: 4."),
      ca: pem(context).describe("The authority that signed the provider's certificate: a file or PEM text."),
      cert: pem(context).describe("A client certificate: a file or PEM text."),
      key: pem(context).describe("The client certificate's key: a file or PEM text."),
      server_name: text.describe("The name in the provider's certificate, when it is not the address's."),
      proxy: context.secret.describe("A proxy's URL, in place of HTTPS_PROXY and NO_PROXY."),
      allow_http: z.boolean().describe("Allow plain HTTP to a host other than loopback."),
      ...(type.settings(context) as z.ZodRawShape),
    })
    .partial();
  const refuseAlternatives = (value: Layer, issues: z.RefinementCtx): void => checkAlternatives(value, type, issues);
  const regions = z.record(regionName, layer.superRefine(refuseAlternatives)).describe("Any setting, per home region.");
  return layer.extend({ type: typeKey, regions: regions.optional() }).superRefine(refuseAlternatives);
}

function checkAlternatives(layer: Layer, { alternatives = [] }: ProviderType, issues: z.RefinementCtx): void {
  for (const group of alternatives) {
    const [first, second] = group.filter((key) => layer[key] !== undefined);
    if (second === undefined) continue;
    const message = `cannot be set together with \`${String(first)}\``;
    complain(issues, [second], message, "Keep one of the two.");
  }
}

/** The union of all types would only say that nothing fits. */
function checkNames(providers: unknown, known: readonly string[], issues: z.RefinementCtx): unknown {
  for (const [name, settings] of Object.entries(isObject(providers) ? providers : {})) {
    const written = isObject(settings) ? own(settings, "type") : undefined;
    const type = typeof written === "string" ? written : name;
    if (name === "local")
      complain(issues, [name], "is built in and has no settings", "Remove it, or choose another name.");
    else if (!known.includes(type)) {
      const hint = didYouMean(type, known) ?? `Set \`type\` to one of: ${known.join(", ")}.`;
      complain(issues, type === name ? [name] : [name, "type"], "is not a type of provider", hint);
    }
  }
  return providers ?? {};
}

function resolveSettings(
  written: Readonly<Record<string, Written | null>>,
  types: readonly ProviderType[],
  context: SettingsContext,
): ProvidersSettings {
  const resolveOne = (name: string, type: ProviderType, configured: Written | undefined): ProviderSettings => {
    const { type: _, regions = {}, ...layer } = configured ?? {};
    // The defaults are found for each region, since a region may name another profile.
    const complete = (written: object): CommonSettings => {
      const common = { ...DEFAULT_RETRY_POLICY, network: context.network };
      return overlay(type, overlay(type, common, defaultsOf(type, context, written)), written);
    };
    const base = complete(layer);
    const byRegion = Object.entries(mapValues(regions, (own) => complete(overlay(type, layer, own))));
    return { name, type, configured: configured !== undefined, base, regions: new Map(byRegion) };
  };
  const configured = Object.entries(written).flatMap(([name, settings]) =>
    types
      .filter((type) => namesOf(type).includes(settings?.type ?? name))
      .map((type) => resolveOne(name, type, settings ?? {})),
  );
  const leftOut = types.filter((type) => !namesOf(type).some((name) => Object.hasOwn(written, name)));
  return [...configured, ...leftOut.map((type) => resolveOne(type.type, type, undefined))];
}

/** A fault in one vendor's variables or files fails that provider's reads, and not the whole configuration. */
function defaultsOf(type: ProviderType, context: SettingsContext, written: object): object {
  try {
    return type.defaults?.(context, written) ?? {};
  } catch (error) {
    if (error instanceof KeywardError) return { fault: error };
    throw error;
  }
}

/** A key that `upper` sets also hides its alternatives in `lower`, so a region's AppRole replaces the default token. */
function overlay<Settings extends object>(
  { alternatives = [] }: ProviderType,
  lower: Settings,
  upper: object,
): Settings {
  const given = Object.entries(upper).filter(([, value]) => value !== undefined);
  const hidden = alternatives.filter((group) => given.some(([key]) => group.includes(key))).flat();
  const kept = Object.entries(lower).filter(([key]) => !hidden.includes(key));
  return Object.fromEntries([...kept, ...given]) as Settings;
}
