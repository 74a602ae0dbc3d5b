import { Ajv2020 } from "ajv/dist/2020.js";
import { type Dispatcher, request } from "undici";
import { expect, onTestFinished } from "vitest";
import { healthRoutes } from "../../src/api/health.js";
import { startServer } from "../../src/api/index.js";
import { noetlRoutes } from "../../src/api/noetl/index.js";
import { openApiRoute } from "../../src/api/openapi.js";
import { v1Routes } from "../../src/api/v1/index.js";
import { createKeyward } from "../../src/app/keyward.js";
import { parseConfig } from "../../src/config/index.js";
import { parseJson, stringifyJson } from "../../src/core/json.js";
import { Secret } from "../../src/core/secret.js";
import { startFakeVault } from "../support/fakes/vault.js";
import { scratch } from "../support/scratch.js";

export const PASSWORD = "tulip-42-zebra";

interface Options {
  env?: Record<string, string>;
  files?: Record<string, string | Buffer>;
  /** Stored credentials by name. */
  stored?: Record<string, object>;
}

interface CallOptions {
  headers?: Record<string, string>;
  dispatcher?: Dispatcher;
}

/** A client whose token is its name. */
export const client = (name: string, settings: object = {}) => ({ name, token: name, ...settings });

export const admin = client("admin", { roles: ["admin"], allow: ["**"] });

/** What a reader sees of a page. */
export const textOf = (page: string) =>
  page
    .replace(/<style>.*<\/style>/s, "")
    .replace(/<[^>]*>/g, " ")
    .replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code))
    .replace(/\s+/g, " ");

/** Settings under which `db` is read from a provider, and so is cached. Storing a credential `db` would invalidate it a moment later. */
export async function dbInVault() {
  const vault = await startFakeVault();
  onTestFinished(vault.stop);
  vault.put("secret/db", { password: PASSWORD });
  return { providers: { vault: vault.settings }, keychain: [{ name: "db", provider: "vault", ref: "secret/db" }] };
}

/** A whole keyward on a loopback port. Every reply that a test receives is checked against the OpenAPI description. */
export async function serve(
  written: object,
  { env = {}, files, stored = { db: { password: PASSWORD } } }: Options = {},
) {
  const cwd = scratch(files);
  const configure = (settings: object) =>
    parseConfig(
      { listen: 0, region: "us-east-1", ...settings },
      { cwd, env: { KEYWARD_SANDBOX: process.env.KEYWARD_SANDBOX, ...env } },
    );
  const config = configure(written);
  const keyward = await createKeyward(config);
  onTestFinished(() => keyward.close());
  for (const [name, data] of Object.entries(stored)) {
    await keyward.store.credentials.set({ name, type: "postgres", data: new Secret(stringifyJson(data)) });
  }
  const server = await startServer(keyward, config.api);
  onTestFinished(() => server.close());

  async function call(token: string | undefined, line: string, body?: unknown, options: CallOptions = {}) {
    const [method, path] = line.split(" ");
    const headers = { ...(token && { authorization: `Bearer ${token}` }), ...options.headers };
    const sent = body === undefined || typeof body === "string" || Buffer.isBuffer(body) ? body : stringifyJson(body);
    const reply = await request(server.url + path, { method, body: sent, ...options, headers });
    const text = await reply.body.text();
    if (reply.headers["content-type"] === "application/json")
      checkReply(method, path, reply.statusCode, JSON.parse(text));
    return { status: reply.statusCode, headers: reply.headers, text, body: parseJson(text) as any };
  }

  return {
    ...server,
    cwd,
    keyward,
    call,
    resolve: (token: string | undefined, body: object = { name: "db" }, options?: CallOptions) =>
      call(token, "POST /v1/resolve", body, options),
    records: async (operation = "resolve") =>
      (await keyward.audit.list({ operation: [operation as "resolve"] }, { limit: 10_000 })).records as any[],
    async reload(settings: object) {
      const { api } = configure(settings);
      (await server.prepare(api))();
      keyward.clients.reload(api);
    },
  };
}

const description: any = await openApiRoute([...v1Routes, ...noetlRoutes, ...healthRoutes]).handle(
  undefined!,
  undefined!,
);
const ajv = new Ajv2020({ strict: false, validateFormats: false });

function checkReply(method: string, path: string, status: number, body: unknown) {
  const schema = status === 200 ? replySchema(method, path) : description.components.schemas.Error;
  expect(ajv.validate(schema, body) || ajv.errors, `${method} ${path}`).toBe(true);
  if (status !== 200) expect(body).toMatchObject({ status });
}

function replySchema(method: string, path: string) {
  const matches = (template: string) =>
    new RegExp(`^${template.replace(/\{identifier\}/, ".+").replace(/\{\w+\}/g, "[^/]+")}$`).test(path.split("?")[0]);
  const template = Object.keys(description.paths).find(
    (key) => matches(key) && description.paths[key][method.toLowerCase()],
  );
  return description.paths[template!][method.toLowerCase()].responses[200].content["application/json"].schema;
}
