import { inspect } from "node:util";
import { expect, onTestFinished } from "vitest";
import { settingsContext } from "../../src/config/context.js";
import type { SecretMap } from "../../src/core/credential.js";
import { KeywardError } from "../../src/core/errors.js";
import { mapValues } from "../../src/core/json.js";
import { Secret } from "../../src/core/secret.js";
import { parseShape } from "../../src/core/shape.js";
import type { RegionRoute } from "../../src/providers/backend.js";
import { createBackends } from "../../src/providers/index.js";
import type { CredentialSource } from "../../src/providers/local.js";
import type { ProviderType } from "../../src/providers/provider.js";
import { providersSettings } from "../../src/providers/settings.js";

export const anywhere: RegionRoute = { region: undefined, explicit: false, strict: false };
export const home = (region: string, strict = false): RegionRoute => ({ region, explicit: true, strict });

interface Options {
  env?: Record<string, string>;
  directory?: string;
  types?: ProviderType[];
  credentials?: CredentialSource;
}

/** The backends of a configuration's `providers` key, closed when the test ends. */
export function backendsFor(
  providers: object | undefined,
  { env = {}, directory = "/", types, credentials }: Options = {},
) {
  const schema = providersSettings(settingsContext(directory, env, new Set()), types);
  const settings = parseShape(schema, providers, "invalid_config", ["providers"]);
  const backends = createBackends({ settings, credentials: credentials ?? { get: async () => undefined } });
  onTestFinished(() => backends.close());
  return backends;
}

export function providerFor(name: string, settings?: object, options?: Options) {
  const backend = backendsFor(settings && { [name]: settings }, options).get(name);
  const locate = (reference: string, route = anywhere) => backend.locate(reference, route);
  async function read(reference: string, route = anywhere, login?: object | string) {
    const location = locate(reference, route);
    return location.pick(await location.read(login === undefined ? undefined : credential(login)));
  }
  const value = async (...args: Parameters<typeof read>) => revealed(await read(...args));
  return { backend, locate, read, value };
}

export function credential(value: object | string) {
  const secrets = typeof value === "string" ? new Secret(value) : mapValues(value as any, Secret.fromJson);
  return { name: "login", type: undefined, value: secrets, publicKeys: [], destinations: [] };
}

export function revealed(content: Secret | SecretMap): any {
  return content instanceof Secret ? content.revealText() : mapValues(content, (secret) => secret.revealText());
}

/** The coded error that `work` ends in. */
export async function failure(work: Promise<unknown> | (() => unknown)): Promise<KeywardError> {
  const error = await (typeof work === "function" ? Promise.resolve().then(work) : work).then(
    () => undefined,
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(KeywardError);
  return error;
}

export const everythingIn = (error: unknown) => inspect(error, { showHidden: true, depth: 10 });
