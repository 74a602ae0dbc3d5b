import { expect, test } from "vitest";
import { Transport } from "../../src/client/transport.js";
import { PASSWORD, admin, client, serve } from "./support.js";

const settings = {
  keychain: [
    { name: "password", provider: "local", ref: "{{ tenant }}#password" },
    { name: "plain", kind: "static", map: { token: "plain-token-1" } },
    { name: "eu", kind: "static", map: { token: "eu-token-1" }, region: "eu-west-1", residency: "strict" },
  ],
  clients: [admin, client("app", { allow: ["password", "eu"], workload: { tenant: "db" }, sealed_only: true })],
};

const watch = (url: string, token: string, names: string[], signal?: AbortSignal) =>
  new Transport({ url, token }).stream("/v1/watch", { body: { names, workload: { tenant: "db" } }, signal });

test("it names the watched entries that a change affects, and reads nothing", async () => {
  const api = await serve(settings);
  const lines = watch(api.url, "admin", ["password", "plain"]);
  expect((await lines.next()).value).toEqual({ watching: ["password", "plain"] });
  await api.call("admin", "POST /v1/cache/invalidate", { name: "eu" });
  await api.call("admin", "POST /api/credentials", {
    name: "db",
    type: "postgres",
    data: { password: `${PASSWORD}-2` },
  });
  expect([await lines.next(), await lines.next()]).toEqual([
    { done: false, value: { changed: ["password"] } },
    { done: true, value: undefined },
  ]);
  expect(await api.records()).toEqual([]);
});

test("it is refused, with a record, where a read would be", async () => {
  const api = await serve(settings);
  await expect(watch(api.url, "app", ["password", "plain"]).next()).rejects.toMatchObject({ code: "forbidden" });
  await expect(watch(api.url, "app", ["eu"]).next()).rejects.toMatchObject({ code: "residency_violation" });
  expect(await api.records()).toMatchObject([
    { client: "app", name: "plain", outcome: "forbidden" },
    { client: "app", name: "eu", outcome: "denied" },
  ]);
});

test("one caller gets half of the streams, one that leaves frees its own, and a shutdown ends the rest", async () => {
  const api = await serve({ ...settings, limits: { streams: 2, batch: 1 } });
  const leave = new AbortController();
  await watch(api.url, "app", ["password"], leave.signal).next();
  const open = () => watch(api.url, "app", ["password"]).next();
  await expect(open()).rejects.toMatchObject({ code: "overloaded" });
  await expect(watch(api.url, "admin", ["plain", "eu"]).next()).rejects.toMatchObject({ code: "too_large" });
  const other = watch(api.url, "admin", ["plain"]);
  await other.next();
  leave.abort();
  await expect.poll(open, { timeout: 30_000 }).toMatchObject({ done: false });
  const ending = expect(other.next()).rejects.toThrow("The server is stopping.");
  await api.close();
  await ending;
});
