import { randomUUID } from "node:crypto";
import { freePort } from "../../scripts/free-port.mjs";
import { startService } from "./service.js";

/** A real Vault in development mode, with KV v2 at `secret/`. */
export async function startVault(...moreFlags: string[]) {
  const address = `http://127.0.0.1:${await freePort()}`;
  const token = `root-${randomUUID()}`;

  /** Calls the API as root. A body makes it a POST, and text is sent as it is. */
  async function call(path: string, body?: unknown, method = body === undefined ? "GET" : "POST"): Promise<any> {
    const text = typeof body === "string" ? body : JSON.stringify(body);
    const reply = await fetch(`${address}/v1/${path}`, { method, headers: { "x-vault-token": token }, body: text });
    if (!reply.ok) throw new Error(`Vault answered ${reply.status} to ${path}: ${await reply.text()}`);
    return reply.status === 204 ? undefined : reply.json();
  }

  const flags = [`-dev-listen-address=${new URL(address).host}`, `-dev-root-token-id=${token}`, "-dev-no-store-token"];
  const ready = () => call("secret/config").then(() => true);
  const { stop } = await startService("vault", ["server", "-dev", ...flags, ...moreFlags], { ready });

  async function policy(name: string, readable: string[]) {
    const rules = readable.map((path) => `path "${path}" { capabilities = ["read"] }`);
    await call(`sys/policies/acl/${name}`, { policy: rules.join("\n") });
    return name;
  }

  return {
    address,
    token,
    /** For `providers.vault` in a configuration. */
    settings: { address, token },
    call,
    policy,
    /** Writes `secret/<path>`, and gives the new version. */
    put: async (path: string, data: object) => `${(await call(`secret/data/${path}`, { data })).data.version}`,
    /** A token that may read these API paths only. */
    async tokenFor(readable: string[], options: object = {}): Promise<string> {
      const policies = [await policy(randomUUID(), readable)];
      return (await call("auth/token/create", { policies, ...options })).auth.client_token;
    },
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
