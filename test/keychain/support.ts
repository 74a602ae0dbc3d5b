import { onTestFinished, vi } from "vitest";
import * as z from "zod";
import type { ReadDraft } from "../../src/audit/record.js";
import { settingsContext } from "../../src/config/context.js";
import { type Caller, operatorIn } from "../../src/core/caller.js";
import { revealForTemplate } from "../../src/core/credential.js";
import { KeywardError } from "../../src/core/errors.js";
import { parseJson, stringifyJson } from "../../src/core/json.js";
import { Secret } from "../../src/core/secret.js";
import { regionName } from "../../src/core/settings.js";
import { parseShape } from "../../src/core/shape.js";
import { entrySchema } from "../../src/keychain/entries/schema.js";
import { type KeychainOptions, createKeychain } from "../../src/keychain/index.js";
import type { ResolveRequest } from "../../src/keychain/resolver-types.js";
import { keychainShape } from "../../src/keychain/settings.js";
import { secretMapOf } from "../../src/providers/field.js";
import { createBackends } from "../../src/providers/index.js";
import type { ProviderType, Reading } from "../../src/providers/provider.js";
import { pathSegments } from "../../src/providers/reference.js";
import { providersSettings } from "../../src/providers/settings.js";
import { residencyShape } from "../../src/residency/settings.js";
import { brokerRequestSchema } from "../../src/residency/wire.js";
import { startHttp } from "../support/http.js";

export const EU = "eu-west-1";
export const CENTRAL = "eu-central-1";
export const US = "us-east-1";

type Answer = Record<string, any> | Secret | (() => Reading | undefined | Promise<Reading | undefined>);

/** A `vault` in memory. A secret's key is its path, or `address path` when only one address has it. */
function memoryVault() {
  const secrets: Record<string, Answer | undefined> = {};
  const calls: { address: string; path: string; login: string | undefined }[] = [];
  const type: ProviderType<{ address?: string; mount?: string }> = {
    type: "vault",
    example: "secret/db#password",
    settings: () => ({ address: z.string(), mount: z.string() }),
    create: ({ address = "https://vault.test", mount = "secret" }) => ({
      parse: ({ name }) => ({
        canonical: pathSegments(name).length > 1 ? name : `${mount}/${name}`,
        endpoint: address,
        unwrap: true,
      }),
      connect: async (_, login) => ({
        async read({ canonical: path }) {
          calls.push({ address, path, login: login?.revealToken() });
          const answer = secrets[`${address} ${path}`] ?? secrets[path];
          if (typeof answer === "function") return answer();
          return answer && { content: answer instanceof Secret ? answer : secretMapOf(answer) };
        },
      }),
    }),
  };
  return { type, secrets, calls };
}

export const failWith = (code: "provider_unavailable" | "provider_denied") => () => {
  throw new KeywardError(code, "The provider said no.");
};

export function parseSettings(config: object, types: ProviderType[] = [], env: Record<string, string> = {}) {
  const context = settingsContext("/", env, new Set());
  const schema = z.strictObject({
    region: regionName.optional(),
    providers: providersSettings(context, types),
    ...keychainShape(context),
    ...residencyShape(context),
  });
  return parseShape(schema, config, "invalid_config");
}

export const entries = (...written: object[]) =>
  written.map((entry) => parseShape(entrySchema, entry, "invalid_playbook"));

export const client = (changes: Partial<Caller> = {}): Caller => ({
  ...operatorIn(EU),
  identity: { kind: "client", client: "worker" },
  name: "worker",
  roles: ["resolve"],
  regionSource: "configured",
  ...changes,
});

/** A keychain in `eu-west-1` over the vault in memory, with its records in a list. */
export function testKeychain(
  config: Record<string, any> = {},
  options: Partial<KeychainOptions> & { env?: Record<string, string> } = {},
) {
  const vault = memoryVault();
  const stored = new Map<string, any>();
  const credentials = options.credentials ?? {
    get: async (name) => stored.get(name),
    describe: async (name) => stored.get(name),
  };
  const records: ReadDraft[] = [];
  const audit = {
    append: vi.fn(async (draft) => void records.push(parseJson(stringifyJson(draft)) as any)),
  };
  const settingsOf = (written: object) => parseSettings({ region: EU, ...written }, [vault.type], options.env);
  const settings = settingsOf(config);
  const backends = createBackends({ settings: settings.providers, credentials });
  const keychain = createKeychain({ settings, backends, audit, ...options, credentials });
  onTestFinished(async () => {
    await keychain.close();
    await backends.close();
  });
  const caller = client({ region: settings.region });
  const resolve = (name: string, request: Partial<ResolveRequest> = {}) =>
    keychain.resolve({ name, caller, ...request });
  return {
    ...vault,
    keychain,
    records,
    audit,
    settingsOf,
    reconfigure: async (written: object) => (await keychain.prepare(settingsOf(written), backends)).apply(),
    resolve,
    read: async (name: string, request?: Partial<ResolveRequest>) =>
      revealForTemplate((await resolve(name, request)).credential) as any,
    store: (name: string, type: string, data: object) =>
      stored.set(name, { name, type, data: Secret.fromJson(data as any) }),
  };
}

export type TestKeychain = ReturnType<typeof testKeychain>;

/** Offers a keychain as a broker on loopback, to the one peer whose token is `peer-token`. */
export async function serveAsBroker(
  { keychain }: TestKeychain,
  peer: Partial<Caller> = {},
  tls?: { key: string; cert: string },
) {
  const replies: string[] = [];
  const caller = client({ name: "us-server", roles: ["peer"], region: US, ...peer });
  const server = await startHttp(async ({ headers, body }, response) => {
    try {
      if (headers.authorization !== "Bearer peer-token") throw new KeywardError("unauthenticated", "Who?");
      const reply = await keychain.serveBroker(
        parseShape(brokerRequestSchema, parseJson(body), "invalid_request"),
        caller,
      );
      replies.push(JSON.stringify(reply));
      return reply;
    } catch (error: any) {
      response.statusCode = error.status;
      return error;
    }
  }, tls);
  onTestFinished(server.stop);
  return { ...server, replies, setting: { url: server.url, token: "peer-token" } };
}

export const code = (expected: string) => ({ code: expected });
