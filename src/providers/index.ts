import { KeywardError } from "../core/errors.js";
import { compileGlob } from "../core/glob.js";
import { Network } from "../core/network/index.js";
import { didYouMean } from "../core/suggest.js";
import type { Backends } from "./backend.js";
import { type CredentialSource, local } from "./local.js";
import type { ProviderType } from "./provider.js";
import { DEFAULT_RETRY_POLICY } from "./runtime/retry.js";
import { RoutedBackend } from "./runtime/routed-backend.js";
import { type ProviderSettings, type ProvidersSettings, namesOf } from "./settings.js";

export interface BackendsOptions {
  readonly settings: ProvidersSettings;
  /** Default: none are stored. */
  readonly credentials?: CredentialSource;
  /** At a reload. Those whose settings are unchanged are taken over, with their sessions. */
  readonly previous?: Backends;
}

/** Reads no file, loads no SDK and makes no call until a backend is used. */
export function createBackends({ settings, credentials, previous }: BackendsOptions): Backends {
  const all = [...settings, localSettings(credentials)];
  const backends = all.map((provider) => {
    const known = previous?.all.find(({ name }) => name === provider.name);
    return {
      provider,
      backend: known instanceof RoutedBackend && known.hasSettings(provider) ? known : new RoutedBackend(provider),
    };
  });
  const byName = new Map(backends.map(({ backend }) => [backend.name, backend]));
  for (const { provider, backend } of backends) {
    // A provider under one of its type's own names answers to the others too.
    const names = namesOf(provider.type);
    for (const name of names.includes(provider.name) ? names : []) if (!byName.has(name)) byName.set(name, backend);
  }
  const types = all.map(({ type }) => type);
  return {
    configured: backends.filter(({ provider }) => provider.configured).map(({ backend }) => backend),
    all: backends.map(({ backend }) => backend),
    get(name) {
      const backend = byName.get(name) ?? byName.get(name.toLowerCase());
      if (backend) return backend;
      const hint = didYouMean(name, byName.keys()) ?? `Use one of: ${all.map((known) => known.name).join(", ")}.`;
      throw new KeywardError("invalid_reference", `There is no provider \`${name}\`.`, hint);
    },
    patternProblem: (type, pattern) => patternProblem(types, type, pattern),
    async keepAlive() {
      await Promise.all(backends.map(({ backend }) => backend.keepAlive()));
    },
    async close(successor) {
      const retired = backends.filter(({ backend }) => !successor?.all.includes(backend));
      await Promise.all(retired.map(({ backend }) => backend.close()));
    },
  };
}

function localSettings(credentials: CredentialSource = { get: () => Promise.resolve(undefined) }): ProviderSettings {
  const base = { ...DEFAULT_RETRY_POLICY, network: new Network({}) };
  return { name: "local", type: local(credentials), configured: false, base, regions: new Map() };
}

function patternProblem(types: readonly ProviderType[], name: string, pattern: string): string | undefined {
  if (/[#?]/.test(pattern)) return "A pattern matches a secret as a whole. Leave out the field and the version.";
  if (/[{}]/.test(pattern)) return "Only `*` and `**` are special in a pattern. For several names, write a list.";
  if (pattern !== pattern.trim()) return "Remove the space before or after the reference.";
  const known = [...new Set(types.map((each) => each.type))];
  if (name.includes("*") && known.some(compileGlob(name))) return undefined;
  const type = types.find((each) => namesOf(each).includes(name));
  if (type?.type === name) return type.patternProblem?.(pattern);
  if (type) return `Patterns name a provider by its type. Write \`${type.type}\` for \`${name}\`.`;
  return `\`${name}\` is not a type of provider. ${didYouMean(name, known) ?? `The types are: ${known.join(", ")}.`}`;
}
