import { describe, expect, test } from "vitest";
import { freePort } from "../../scripts/free-port.mjs";
import { newKeyPair, open } from "../../src/core/sealed.js";
import { startHttp } from "../support/http.js";
import { PASSWORD, admin, client, dbInVault, serve } from "./support.js";

/** Beyond 2^53, and unknown to keyward: it is an execution of NoETL's own server. */
const EXECUTION = 612345678901234567n;

const worker = client("worker", { allow: ["**"] });
const rival = client("rival", { allow: ["**"] });

type Api = Awaited<ReturnType<typeof serve>>;

/** Makes the calls that NoETL's Rust worker makes. */
function stockWorker(api: Api, token: string, id = "worker-1") {
  const { publicKey, privateKey } = newKeyPair();
  const runtime = { kind: "rust", worker_public_key: publicKey };
  const about = { name: id, component_type: "worker_pool", status: "ready", hostname: "h", labels: { pool_name: "p" } };
  const fetchSealed = (alias: string) =>
    api.call(token, `GET /api/credentials/${alias}/sealed?worker_id=${id}&execution_id=${EXECUTION}`);
  return {
    register: () => api.call(token, "POST /api/worker/pool/register", { ...about, runtime }),
    heartbeat: () => api.call(token, "POST /api/worker/pool/heartbeat", { name: id }),
    deregister: () => api.call(token, "POST /api/worker/pool/deregister", { name: id, component_type: "worker_pool" }),
    fetch: (alias: string) =>
      api.call(token, `GET /api/credentials/${alias}?include_data=true&execution_id=${EXECUTION}`),
    fetchSealed,
    openSealed: async (alias: string) => JSON.parse(open((await fetchSealed(alias)).body, privateKey).toString()),
  };
}

describe("a stock worker", () => {
  test("needs only the URL and the internal token, from start to stop", async () => {
    const api = await serve(
      {},
      { env: { NOETL_INTERNAL_API_TOKEN: "internal" }, stored: { "team/db": { password: PASSWORD } } },
    );
    const stock = stockWorker(api, "internal");
    const registered = (await stock.register()).body;
    expect(registered).toMatchObject({ name: "worker-1", kind: "worker_pool", uri: null, labels: { pool_name: "p" } });
    expect(typeof registered.runtime_id).toBe("bigint");
    expect((await stock.heartbeat()).body.status).toBe("ok");
    const expected = { name: "team/db", type: "postgres", data: { password: PASSWORD } };
    expect((await stock.fetch("team/db")).body).toMatchObject(expected);
    expect(await stock.openSealed("team/db")).toMatchObject(expected);
    expect((await stock.fetch("absent")).status).toBe(404);
    expect((await stock.deregister()).status).toBe(200);
    expect((await stock.heartbeat()).status).toBe(404);
  });

  test("gets every entry with object data, a type that it accepts and no null", async () => {
    const keychain = [
      { name: "single", provider: "vault", ref: "secret/db#password" },
      {
        name: "mapped",
        provider: "local",
        map: { db_host: "db#password", db_name: "db#password", db_user: "db#password", db_password: "db#password" },
      },
      { name: "bearer", kind: "bearer", token: PASSWORD },
    ];
    const stock = stockWorker(await serve({ ...(await dbInVault()), clients: [worker], keychain }), "worker");
    await stock.register();
    for (const [alias, type, field] of [
      ["single", "bearer", "token"],
      ["mapped", "postgres", "db_password"],
      ["bearer", "bearer", "access_token"],
    ]) {
      for (const credential of [(await stock.fetch(alias)).body, await stock.openSealed(alias)]) {
        expect(credential).toMatchObject({ id: "0", name: alias, type, data: { [field]: PASSWORD } });
        expect(Object.values(credential)).not.toContain(null);
      }
    }
  });
});

describe("a worker's key", () => {
  test("belongs to the client that registered it", async () => {
    const api = await serve({ clients: [worker, rival, admin] });
    const [own, impostor] = [stockWorker(api, "worker"), stockWorker(api, "rival")];
    await own.register();
    const attempts = [await impostor.register(), await impostor.deregister(), await impostor.fetchSealed("db")];
    expect(attempts.map(({ status }) => status)).toEqual([403, 403, 400]);
    expect((await own.openSealed("db")).data).toEqual({ password: PASSWORD });
    expect((await api.records("worker_key_change")).map(({ outcome }) => outcome)).toEqual([
      "allowed",
      "forbidden",
      "forbidden",
    ]);
    expect((await api.records())[0]).toMatchObject({ client: "rival", outcome: "failed" });

    await stockWorker(api, "admin").deregister();
    expect((await impostor.register()).status).toBe(200);
  });

  test("is replaced when the worker restarts", async () => {
    const api = await serve({ clients: [worker] });
    const [before, after] = [stockWorker(api, "worker"), stockWorker(api, "worker")];
    await before.register();
    await after.register();
    await expect(before.openSealed("db")).rejects.toMatchObject({ code: "invalid_envelope" });
    expect((await after.openSealed("db")).data).toEqual({ password: PASSWORD });
  });

  test("is checked when it is registered, as is the rest", async () => {
    const api = await serve({ clients: [worker] });
    const register = async (body: object) =>
      (await api.call("worker", "POST /api/worker/pool/register", { name: "w", ...body })).status;
    expect(await register({ runtime: { worker_public_key: Buffer.alloc(32).toString("base64") } })).toBe(400);
    expect(await register({ kind: "robot" })).toBe(422);
    expect(await register({ labels: { note: "x".repeat(65_536) } })).toBe(413);
    expect(await register({})).toBe(200);
    expect((await stockWorker(api, "worker", "w").fetchSealed("db")).body.error).toMatch(/registered no key/);
  });

  test("is the only way to a value for a sealed-only client", async () => {
    const api = await serve({ clients: [{ ...worker, sealed_only: true }] });
    const stock = stockWorker(api, "worker");
    await stock.register();
    const plain = [
      await stock.fetch("db"),
      await api.resolve("worker"),
      await api.call("worker", "GET /api/keychain/1/db"),
    ];
    expect(plain.map(({ body }) => body.code)).toEqual(["forbidden", "forbidden", "forbidden"]);
    expect((await stock.openSealed("db")).data).toEqual({ password: PASSWORD });
  });
});

describe("stored credentials", () => {
  test("are set, found by name or id, listed and deleted, and each change holds at once", async () => {
    const api = await serve({ clients: [admin] });
    const labels = { meta: { owner: "ops" }, tags: ["eu"], description: "The Shop" };
    const set = (token: string) =>
      api.call("admin", "POST /api/credentials", { name: "shop", type: "bearer", data: { token }, ...labels });
    const read = async (identifier: string) =>
      (await api.call("admin", `GET /api/credentials/${identifier}?include_data=true`)).body;
    const saved = (await set("first")).body;
    expect(saved).not.toHaveProperty("data");
    expect(await read(saved.id)).toMatchObject({ ...saved, ...labels, data: { token: "first" } });
    await set("second");
    expect((await read("shop")).data).toEqual({ token: "second" });

    const list = async (query: string) => (await api.call("admin", `GET /api/credentials${query}`)).body;
    expect((await list("")).items.map(({ name }: any) => name)).toEqual(["shop", "db"]);
    expect(await list("?q=the%20SHOP")).toMatchObject({ items: [{ name: "shop" }], filter: { q: "the SHOP" } });
    expect((await list("?type=postgres")).items).toMatchObject([{ name: "db" }]);

    expect((await api.call("admin", "DELETE /api/credentials/shop")).body.id).toBe(saved.id);
    expect((await read("shop")).status).toBe(404);
    expect(
      [await api.records("credential_set"), await api.records("credential_delete")].map(({ length }) => length),
    ).toEqual([2, 1]);
  });

  test("need a grant on their name, by id and for a description too", async () => {
    const api = await serve({
      clients: [admin, client("narrow", { allow: ["1*", "2*", "3*", "4*", "5*"] }), client("wide", { allow: ["db"] })],
    });
    const { id } = (await api.call("admin", "GET /api/credentials/db")).body;
    expect((await api.call("narrow", `GET /api/credentials/${id}?include_data=true`)).status).toBe(403);
    expect((await api.call("narrow", "GET /api/credentials/db")).body).toEqual(
      (await api.call("narrow", "GET /api/credentials/no")).body,
    );
    const described = await api.call("wide", "GET /api/credentials/db");
    expect(described.body).toMatchObject({ id, type: "postgres" });
    expect(described.text).not.toContain(PASSWORD);
  });

  test("cannot be had by id where a grant or an entry's policy refuses the name", async () => {
    const keychain = [{ name: "db", credential: "db", region: "eu", residency: "strict" }];
    const stored = { db: { password: PASSWORD }, "team/db": { password: PASSWORD } };
    const api = await serve({ clients: [client("flat", { allow: ["*"] })], keychain }, { stored });
    for (const name of Object.keys(stored)) {
      const { id } = (await api.keyward.store.credentials.describe(name))!;
      expect((await api.resolve("flat", { name: id })).body.code).toBe("entry_not_found");
      expect((await api.call("flat", `GET /api/keychain/1/${id}`)).body).toEqual({ status: "not_found" });
      expect((await api.call("flat", `GET /api/credentials/${id}?include_data=true`)).status).toBe(403);
    }
  });

  test("do not shadow a strict entry of the same name", async () => {
    const api = await serve({
      clients: [worker],
      keychain: [{ name: "db", credential: "db", region: "eu", residency: "strict" }],
    });
    expect((await stockWorker(api, "worker").fetch("db")).body.code).toBe("residency_violation");
  });
});

describe("the keychain routes", () => {
  test("read only through the resolver: with a grant, under residency and on the record", async () => {
    const keychain = [{ name: "eu_db", credential: "eu_login", region: "eu", residency: "strict" }];
    const api = await serve({ clients: [worker, client("stranger")], keychain });
    const get = async (token: string, name: string) =>
      (await api.call(token, `GET /api/keychain/7/${name}?scope_type=global`)).body;
    expect(await get("worker", "db")).toEqual({ status: "found", data: { password: PASSWORD } });
    expect((await get("stranger", "db")).code).toBe("forbidden");
    expect((await get("worker", "eu_db")).code).toBe("residency_violation");
    expect(await get("worker", "absent")).toEqual({ status: "not_found" });
    expect(await api.records()).toHaveLength(4);
  });

  test("plant no value, even for an admin", async () => {
    const api = await serve({ clients: [admin] });
    const planted = await api.call("admin", "POST /api/keychain/7/db", {
      data: { password: "planted" },
      expires_in: 60,
    });
    expect(planted.status).toBe(403);
    expect((await api.resolve("admin")).body.data).toEqual({ password: PASSWORD });
    expect(await api.records("credential_set")).toMatchObject([{ outcome: "forbidden", name: "db" }]);
  });

  test("delete from the cache", async () => {
    const api = await serve({ clients: [admin], ...(await dbInVault()) }, { stored: {} });
    await api.resolve("admin");
    const remove = async () =>
      (await api.call("admin", "DELETE /api/keychain/7/db?scope_type=shared&execution_id=9")).body;
    expect([await remove(), await remove()]).toEqual([
      { status: "deleted", cache_key: "db:7:shared:9" },
      { status: "not_found" },
    ]);
  });
});

describe("brokering", () => {
  const entry = {
    name: "eu_db",
    provider: "local",
    map: { password: "db#password" },
    region: "eu",
    residency: "strict",
  };
  const homeServer = (allow: string[]) =>
    serve(
      { region: "eu", clients: [client("us", { roles: ["peer"], region: "us-east-1", allow }), worker] },
      { stored: { db: { password: PASSWORD }, payroll: { password: "other" } } },
    );
  const askingServer = (url: string, keychain = [entry]) =>
    serve({ clients: [worker], keychain, brokers: { eu: { url, token: "us" } } }, { stored: {} });

  test("a stock worker abroad opens what the home region sealed, and cannot have it in the clear", async () => {
    const home = await homeServer(["local:db"]);
    const abroad = await askingServer(home.url);
    const stock = stockWorker(abroad, "worker");
    await stock.register();
    expect((await stock.openSealed("eu_db")).data).toEqual({ password: PASSWORD });
    expect((await stock.fetch("eu_db")).body.code).toBe("residency_violation");
    expect((await home.records("broker_serve"))[0].request_id).toBe((await abroad.records())[0].request_id);
  });

  test("the broker serves only a peer, and only what that peer is granted", async () => {
    const home = await homeServer(["db"]);
    const ask = async (token: string | undefined, alias: string) => {
      const body = {
        alias,
        worker_public_key_b64: newKeyPair().publicKey,
        worker_id: "w",
        execution_id: EXECUTION,
        expected_entry_region: "eu",
      };
      return (await home.call(token, "POST /api/internal/cross-region/resolve", body)).status;
    };
    expect([
      await ask(undefined, "db"),
      await ask("worker", "db"),
      await ask("us", "payroll"),
      await ask("us", "db"),
    ]).toEqual([401, 403, 403, 200]);
    expect((await home.records("broker_serve")).at(-1).execution_id).toBe(String(EXECUTION));
  });

  test("a foreign secret needs no local provider, and an error quotes neither the broker's URL nor its reply", async () => {
    await using broker = await startHttp((_, response) => response.writeHead(500).end("private detail"));
    const foreign = { ...entry, provider: "vault", map: { password: "secret/db#password" } };
    for (const url of [broker.url, `http://127.0.0.1:${await freePort()}`]) {
      const api = await askingServer(url, [foreign]);
      const { body, text } = await api.resolve("worker", { name: "eu_db", recipient: newKeyPair().publicKey });
      expect(body.code).toBe("broker_unavailable");
      expect(text).not.toMatch(/private detail|127\.0\.0\.1/);
    }
    expect(broker.requests).not.toHaveLength(0);
  });
});

test("NoETL's audit route lists reads newest first, with exact ids", async () => {
  const api = await serve({ clients: [admin] });
  const stock = stockWorker(api, "admin");
  await stock.fetch("db");
  await stock.fetch("absent");
  await api.resolve("admin");
  const rows = async (query: string) => (await api.call("admin", `GET /api/internal/secret-audit?${query}`)).body.rows;
  expect(await rows(`execution_id=${EXECUTION}`)).toMatchObject([
    { credential: "absent", outcome: "credential_not_found", execution_id: EXECUTION },
    { credential: "db", outcome: "ok", server_region: "us-east-1" },
  ]);
  expect(await rows("credential=db&limit=0")).toMatchObject([{ execution_id: null }]);
  expect(await rows("to=2020-01-01T00:00:00Z")).toEqual([]);
});

test("the master key rotates in parts while credentials are rewritten, and every latest value is kept", async () => {
  const names = ["a", "b", "c", "d"];
  const api = await serve(
    { clients: [admin] },
    { stored: Object.fromEntries(names.map((name) => [name, { password: "old" }])) },
  );
  const status = async () => (await api.call("admin", "GET /api/internal/wallet/key-status")).body.credential;
  const rotate = async (body: object) => (await api.call("admin", "POST /api/internal/wallet/rotate-kek", body)).body;
  expect(await status()).toEqual({ v1: 4 });
  expect(await rotate({ batch_size: 1, max_batches: 1 })).toMatchObject({
    version: 2,
    remaining: expect.toSatisfy((n) => n >= 3),
  });

  const rewrite = (name: string) =>
    api.call("admin", "POST /api/credentials", { name, type: "t", data: { password: "new" } });
  const [finished] = await Promise.all([rotate({ batch_size: 1 }), rewrite("c"), rewrite("d")]);
  expect(finished).toMatchObject({ version: 2, remaining: 0, credential: { failed: 0 } });
  expect(await status()).toEqual({ v2: 4 });
  const replies = await Promise.all(names.map((name) => api.resolve("admin", { name })));
  expect(replies.map(({ body }) => body.data.password)).toEqual(["old", "old", "new", "new"]);
  expect(await api.records("key_rotation")).toHaveLength(2);
});
