import { expect, onTestFinished, test, vi } from "vitest";
import * as z from "zod";
import { referenceRequest } from "../../src/api/reference.js";
import { createKeyward } from "../../src/app/keyward.js";
import { startService } from "../../src/app/service.js";
import { parseConfig } from "../../src/config/index.js";
import { revealForTemplate } from "../../src/core/credential.js";
import { Secret } from "../../src/core/secret.js";
import { ProviderFailure } from "../../src/providers/failure.js";
import { secretMapOf } from "../../src/providers/field.js";
import type { ProviderType } from "../../src/providers/provider.js";
import { scratch } from "../support/scratch.js";
import { EU, US, code } from "./support.js";

/** A `vault` in memory whose paths under `database/` give leases of 60 s, and whose others have versions. */
function issuer() {
  const state = {
    live: new Map<string, number>(),
    issued: 0,
    reads: 0,
    version: 1,
    longest: Infinity,
    fault: undefined as any,
    beforeRenewal: undefined as undefined | (() => Promise<unknown>),
  };
  const check = () => {
    if (state.fault) throw new ProviderFailure(state.fault, "it says no");
  };
  const type: ProviderType<{ address?: string }> = {
    type: "vault",
    example: "secret/db",
    settings: () => ({ address: z.string() }),
    create: ({ address: endpoint = "https://vault.test" }) => ({
      parse: ({ name }) => ({ canonical: name, endpoint }),
      connect: async () => ({
        async read({ canonical }) {
          check();
          state.reads++;
          if (!canonical.startsWith("database/"))
            return { content: new Secret(`key-${state.version}`), version: `${state.version}` };
          const user = `user-${++state.issued}`;
          const expiresAt = Date.now() + 60_000;
          state.live.set(user, expiresAt);
          const lease = {
            id: `${canonical}/${user}`,
            user,
            expiresAt,
            endpoint,
            state: new Secret("the-issuers-token"),
          };
          return { content: secretMapOf({ username: user, password: `password-of-${user}` }), expiresAt, lease };
        },
      }),
      leases: {
        async renew(lease) {
          check();
          if (!state.live.has(lease.user!)) return undefined;
          await state.beforeRenewal?.();
          const expiresAt = Math.min(Date.now() + 60_000, state.longest);
          state.live.set(lease.user!, expiresAt);
          return { ...lease, expiresAt };
        },
        async revoke(lease) {
          check();
          state.live.delete(lease.user!);
        },
      },
    }),
  };
  return { type, state, live: () => [...state.live.keys()] };
}

const keychain = [
  { name: "db", provider: "vault", ref: "database/creds/app" },
  { name: "same_db", provider: "vault", ref: "database/creds/app" },
  { name: "tenant_db", provider: "vault", ref: "database/creds/{{ tenant }}" },
  { name: "run_db", provider: "vault", ref: "database/creds/app", scope: "execution" },
  { name: "api", provider: "vault", ref: "secret/api" },
];
const worker = (name: string, settings = {}) => ({
  name,
  token: name,
  roles: ["resolve"],
  allow: ["**"],
  region: EU,
  ...settings,
});

function world(settings: object = {}) {
  const vault = issuer();
  const cwd = scratch();
  const configOf = (changes: object = {}) =>
    parseConfig(
      {
        listen: 0,
        region: EU,
        providers: { vault: { attempts: 1 } },
        keychain,
        clients: [worker("a"), worker("b")],
        ...settings,
        ...changes,
      },
      { cwd, env: {}, providerTypes: [vault.type] },
    );
  async function open(changes?: object) {
    const keyward = await createKeyward(configOf(changes));
    let closing: Promise<void> | undefined;
    const close = () => (closing ??= keyward.close());
    onTestFinished(close);
    const resolve = (client: string, name = "db", workload = {}, executionId?: string) =>
      keyward.keychain.resolve({
        name,
        executionId,
        workload,
        inProcess: true,
        caller: keyward.clients.callerOf({ kind: "client", client })!,
      });
    return {
      keyward,
      close,
      resolve,
      userOf: async (...args: Parameters<typeof resolve>) =>
        (revealForTemplate((await resolve(...args)).credential) as any).username,
      revoke: (request: object) => keyward.keychain.revoke(request, keyward.operator),
      async runJobs() {
        // The first may only join a run that began before the clock was moved.
        for (const job of [...keyward.keychain.jobs, ...keyward.keychain.jobs]) await keyward.scheduler.runNow(job);
      },
    };
  }
  return { ...vault, cwd, configOf, open };
}

const content = `
    apiVersion: noetl.io/v2
    kind: Playbook
    metadata: { name: leased }
    workflow:
      - step: start
        tool: { kind: noop, result: "{{ keychain.run_db.username | length }}" }`;

/** Moves both clocks, and leaves timers alone. */
function clock() {
  const [wall, monotonic] = [Date.now, performance.now.bind(performance)];
  let ahead = 0;
  vi.spyOn(Date, "now").mockImplementation(() => wall() + ahead);
  vi.spyOn(performance, "now").mockImplementation(() => monotonic() + ahead);
  return (seconds: number) => void (ahead += seconds * 1000);
}

test("each client gets its own login, even when they first ask together, and keeps it", async () => {
  const { open, live } = world();
  const { userOf } = await open();
  const [a, b, aAgain] = await Promise.all([userOf("a"), userOf("b"), userOf("a")]);
  expect([a === b, aAgain, await userOf("a", "same_db"), await userOf("b")]).toEqual([false, a, a, b]);
  expect(live()).toHaveLength(2);
});

test("a client that asks two servers and two entries at once gets one login", async () => {
  const { open, live } = world();
  const [first, second] = [await open(), await open()];
  await first.userOf("b");
  const users = await Promise.all([first.userOf("a"), first.userOf("a", "same_db"), second.userOf("a")]);
  expect([new Set(users).size, live().slice(1)]).toEqual([1, [users[0]]]);
});

test("a lease that its issuer has ended leaves the cache at its next renewal", async () => {
  const pass = clock();
  const { open, state } = world();
  const { userOf, runJobs } = await open();
  const user = await userOf("a");
  state.live.delete(user);
  pass(31);
  await runJobs();
  await vi.waitFor(async () => expect(await userOf("a")).not.toBe(user), 4_000);
});

test("a renewal that crosses a revocation does not bring the lease back", async () => {
  const pass = clock();
  const { open, state, live } = world();
  const { userOf, revoke, runJobs } = await open();
  await userOf("a");
  state.beforeRenewal = () => revoke({ client: "a" });
  pass(31);
  await runJobs();
  expect(live()).toEqual([]);
});

test("another process renews a lease and hands out the same login, and the store holds it only encrypted", async () => {
  const pass = clock();
  const { open, state } = world();
  const first = await open();
  const user = await first.userOf("a");
  await first.close();
  const second = await open();
  for (let round = 0; round < 3; round++) {
    pass(35);
    await second.runJobs();
    expect(state.live.get(user)).toBeGreaterThan(Date.now() + 50_000);
  }
  expect(await second.userOf("a")).toBe(user);
  const rows = await second.keyward.store.database.query<any>("SELECT * FROM secret_leases");
  expect(rows.flatMap(Object.values).join()).not.toMatch(/password-of|issuers-token/);
});

test("a lease is still renewed in time after the clock is set back", async () => {
  const pass = clock();
  const { open, state } = world();
  const { userOf, runJobs } = await open();
  const user = await userOf("a");
  pass(-3_600);
  await runJobs();
  expect(state.live.get(user)).toBeLessThanOrEqual(Date.now() + 60_000);
});

test("a lease that can go no further is replaced, and one that nobody asks for is left to expire", async () => {
  const pass = clock();
  const { open, state } = world();
  const { keyward, userOf, runJobs } = await open();
  state.longest = Date.now() + 70_000;
  const first = await userOf("a");
  pass(56);
  const second = await userOf("a");
  expect(second).not.toBe(first);
  state.longest = Infinity;
  await userOf("a", "run_db", {}, "of-another-engine");
  for (let seconds = 0; seconds < 3_800; seconds += 40) {
    pass(40);
    await runJobs();
  }
  expect(state.live.get(second)).toBeLessThan(Date.now());
  expect(await keyward.store.secretLeases.all()).toEqual([]);
});

test("an issuer that refuses ends service of a stored lease once the `ttl` is over", async () => {
  const pass = clock();
  const { open, state } = world({ cache: { ttl: "5s" } });
  const { resolve } = await open();
  await resolve("a");
  pass(6);
  state.fault = "transient";
  expect(await resolve("a")).toMatchObject({ stale: true });
  pass(3);
  state.fault = "denied";
  await expect(resolve("a")).rejects.toMatchObject(code("provider_denied"));
});

test("revoking a client ends its login on every process and leaves the other's", async () => {
  const { open, live } = world();
  const [server, command] = [await open(), await open()];
  const [a, b] = [await server.userOf("a"), await server.userOf("b")];
  expect(await command.revoke({ client: "a" })).toMatchObject({ complete: true, leases: [{ client: "a", user: a }] });
  expect(live()).toEqual([b]);
  await vi.waitFor(async () => expect(await server.userOf("a")).not.toBe(a), 20_000);
  expect(await server.userOf("b")).toBe(b);
  expect((await server.keyward.audit.list({ operation: ["revoke"] })).records).toMatchObject([
    {
      client: "operator",
      outcome: "allowed",
      detail: { client: "a", revoked: 1, lease_ids: [`database/creds/app/${a}`] },
    },
  ]);
});

test("an entry is revoked for one tenant, for one client or as a whole, whichever entry read its secret", async () => {
  const { open, live } = world();
  const { userOf, revoke } = await open();
  const tenant = (client: string, name: string) => userOf(client, "tenant_db", { tenant: name });
  await Promise.all([tenant("a", "acme"), tenant("b", "acme")]);
  const [ofA, ofB, other] = [await tenant("a", "zeta"), await tenant("b", "zeta"), await userOf("a", "same_db")];
  await revoke({ entry: "tenant_db", workload: { tenant: "acme" } });
  expect(live()).toEqual([ofA, ofB, other]);
  await revoke({ entry: "tenant_db", client: "a" });
  expect(live()).toEqual([ofB, other]);
  await revoke({ entry: "tenant_db" });
  await revoke({ entry: "db" });
  expect(live()).toEqual([]);
});

test.each([
  [{ client: "aa" }, "not_found"],
  [{ entry: "tenant_bd" }, "entry_not_found"],
  [{ entry: "tenant_db", workload: { tenant: "acme", tennant: "acme" } }, "invalid_request"],
  [{ entry: "db", workload: { tenant: "acme" } }, "invalid_request"],
  [{}, "invalid_request"],
])("revoking %j is refused, and ends nothing", async (request, expected) => {
  const { open, live } = world();
  const { userOf, revoke } = await open();
  await Promise.all([userOf("a"), userOf("a", "tenant_db", { tenant: "acme" })]);
  await expect(revoke(request)).rejects.toMatchObject(code(expected));
  expect(live()).toHaveLength(2);
});

test("a revocation that the issuer did not take is reported, and is repeated until it does", async () => {
  const pass = clock();
  const { open, state, live } = world();
  const { userOf, revoke, runJobs } = await open();
  const user = await userOf("a");
  state.fault = "transient";
  expect(await revoke({ client: "a" })).toMatchObject({
    complete: false,
    leases: [{ error: expect.stringContaining("could not revoke") }],
  });
  state.fault = undefined;
  const next = await userOf("a");
  expect(live()).toEqual([user, next]);
  pass(11);
  await runJobs();
  expect(live()).toEqual([next]);
});

test("a reload keeps logins and cached values, and revokes those of a client that is gone or has lost its grant", async () => {
  const { open, configOf, state, live } = world({ clients: ["a", "b", "c"].map((name) => worker(name)) });
  const { keyward, userOf, resolve } = await open();
  const [a] = [await userOf("a"), await userOf("b"), await userOf("c"), await resolve("a", "api")];
  const clients = [worker("a"), worker("b", { allow: ["api"] })];
  await keyward.reload(configOf({ clients }));
  const { reads } = state;
  await resolve("a", "api");
  expect([live(), await userOf("a"), state.reads]).toEqual([[a], a, reads]);
  await keyward.reload(configOf({ clients, providers: { vault: { attempts: 2 } } }));
  await resolve("a", "api");
  expect(state.reads).toBe(reads + 1);
});

test("a lease that was read by its reference is revoked when that grant is lost", async () => {
  const granted = (name: string, glob: string) => worker(name, { allow: [glob] });
  const { open, configOf, live } = world({ clients: ["a", "b"].map((name) => granted(name, "vault:database/**")) });
  const { keyward } = await open();
  for (const client of ["a", "b"]) {
    const caller = keyward.clients.callerOf({ kind: "client", client })!;
    await keyward.keychain.resolve(referenceRequest(caller, { provider: "vault", path: "database/creds/app" }));
  }
  await keyward.reload(
    configOf({ clients: [granted("a", "vault:database/creds/*"), granted("b", "vault:secret/**")] }),
  );
  expect(live()).toEqual(["user-1"]);
});

test("a stale value is called stale on the NoETL and Vault routes too", async () => {
  const pass = clock();
  const { open, state } = world({ cache: { ttl: "5s" } });
  const service = await startService((await open()).keyward);
  onTestFinished(() => service.close());
  const get = async (path: string): Promise<any> =>
    (
      await fetch(service.url + path, {
        headers: path.startsWith("/v1/") ? { "x-vault-token": "a" } : { authorization: "Bearer a" },
      })
    ).json();
  const paths = ["/api/keychain/1/api", "/api/credentials/api?include_data=true", "/v1/keychain/data/api"];
  const marks = async () => (await Promise.all(paths.map(get))).map(({ stale, warnings }) => stale ?? warnings?.[0]);
  expect(await marks()).toEqual([undefined, undefined, undefined]);
  pass(6);
  state.fault = "transient";
  expect(await marks()).toEqual([true, true, expect.stringContaining("stale")]);
});

test("a server revokes the leases of a client that was removed while it was down, and a command does not", async () => {
  const { open, live } = world();
  const first = await open();
  const [a, b] = [await first.userOf("a"), await first.userOf("b")];
  await first.close();
  const { keyward, runJobs } = await open({ clients: [worker("a")] });
  await runJobs();
  expect(live()).toEqual([a, b]);
  const service = await startService(keyward);
  await vi.waitFor(() => expect(live()).toEqual([a]), 20_000).finally(() => service.close());
});

test("a lease that was taken for an execution ends with it", async () => {
  const { open, state, live } = world();
  const { keyward, close } = await open();
  expect(await keyward.run({ playbook: { content } })).toMatchObject({ status: "COMPLETED" });
  await close();
  expect([state.issued, live()]).toEqual([1, []]);
});

test("the log says who received a version or a login", async () => {
  const { open, state } = world();
  const { keyward, resolve, userOf, revoke } = await open();
  await resolve("a", "api");
  state.version = 2;
  await revoke({ entry: "api" });
  await resolve("b", "api");
  const user = await userOf("b");
  const receivers = async (filter: object) =>
    (await keyward.audit.list(filter)).records.map(({ client, name }) => `${client} ${name}`);
  expect(await receivers({ ref: "vault:secret/api" })).toEqual(["a api", "b api"]);
  expect(await receivers({ ref: "vault:secret/api", secret_version: "1" })).toEqual(["a api"]);
  expect(await receivers({ ref: "vault:database/**", secret_version: "1" })).toEqual([]);
  expect(await receivers({ secret_version: user })).toEqual(["b db"]);
});

async function twoRegions() {
  const rules = [{ match: "vault:**", region: EU, residency: "strict" }];
  const home = world({ rules, clients: [worker("a"), worker("us", { roles: ["peer"], region: US })] });
  const broker = await home.open();
  const service = await startService(broker.keyward);
  onTestFinished(() => service.close());
  const clients = ["a", "b"].map((name) => worker(name, { region: US }));
  const abroad = world({ region: US, rules, clients, brokers: { [EU]: { url: service.url, token: "us" } } });
  return { home, broker, service, clients, abroad };
}

test("through a broker each client has its own login, which the asking server can revoke and no other", async () => {
  const { home, broker, service, clients, abroad } = await twoRegions();
  const { keyward, userOf, resolve, revoke } = await abroad.open();
  const [atHome, , b] = [await broker.userOf("a"), await userOf("a"), await userOf("b")];

  expect(await revoke({ client: "a" })).toMatchObject({ complete: true, brokers: [{ region: EU, revoked: 1 }] });
  expect(home.live()).toEqual([atHome, b]);
  const zeta = await userOf("a", "tenant_db", { tenant: "zeta" });
  await userOf("a", "tenant_db", { tenant: "acme" });
  await revoke({ entry: "tenant_db", workload: { tenant: "acme" } });
  await keyward.reload(abroad.configOf({ clients: clients.slice(0, 1) }));
  expect(home.live()).toEqual([atHome, zeta]);

  expect(await resolve("a", "api")).toMatchObject({ versions: [{ version: "1" }] });
  home.state.version = 2;
  expect(await keyward.keychain.invalidate("api", keyward.operator)).toBe(1);
  expect(await resolve("a", "api")).toMatchObject({ versions: [{ version: "2" }] });

  await keyward.reload(abroad.configOf({ brokers: { [EU]: { url: service.url, token: "wrong" } } }));
  expect(await revoke({ entry: "tenant_db" })).toMatchObject({
    complete: false,
    brokers: [{ error: expect.stringContaining("peer") }],
  });
  await expect(keyward.keychain.invalidate("api", keyward.operator)).rejects.toMatchObject(code("broker_unavailable"));
});

test("through a broker each execution has its own login, which ends with it", async () => {
  const { home, abroad } = await twoRegions();
  const { keyward, userOf, runJobs } = await abroad.open();
  const kept = [await userOf("a"), await userOf("a", "run_db", {}, "1"), await userOf("a", "run_db", {}, "2")];
  expect(await userOf("a", "run_db", {}, "1")).toBe(kept[1]);
  // An execution that the asking server knows, and that has ended.
  const playbook = { content: content.replace("keychain.run_db.username", "'none'") };
  const id = await keyward.start({ playbook });
  await keyward.engine.result(id);
  await userOf("a", "run_db", {}, id);
  await runJobs();
  expect([home.state.issued, home.live()]).toEqual([4, kept]);
});

test("a client that was removed while the asking server was down is revoked once the broker answers", async () => {
  const pass = clock();
  const { home, service, clients, abroad } = await twoRegions();
  const first = await abroad.open();
  const [a, b] = [await first.userOf("a"), await first.userOf("b")];
  await first.close();
  const remaining = { clients: clients.slice(0, 1) };
  const refused = await abroad.open({ ...remaining, brokers: { [EU]: { url: service.url, token: "wrong" } } });
  await refused.keyward.keychain.revokeUngranted((identity) => refused.keyward.clients.callerOf(identity));
  await refused.close();
  expect(home.live()).toEqual([a, b]);
  pass(11);
  await (await abroad.open(remaining)).runJobs();
  expect(home.live()).toEqual([a]);
});

test("a client that loses a grant at the asking server loses that login at the broker, and no other", async () => {
  const { home, abroad } = await twoRegions();
  const { keyward, userOf } = await abroad.open();
  const [, ...kept] = [await userOf("a"), await userOf("a", "tenant_db", { tenant: "acme" }), await userOf("b")];
  const clients = [worker("a", { region: US, allow: ["tenant_db"] }), worker("b", { region: US })];
  await keyward.reload(abroad.configOf({ clients }));
  expect(home.live()).toEqual(kept);
});
