import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../scripts/free-port.mjs";
import { KeywardClient, KeywardError } from "../../src/client/index.js";
import { startHttp } from "../support/http.js";
import { relayTo, serveWorker } from "./support.js";

const token = "worker-token";
const db = { password: "tulip-42-zebra\n", id: 9007199254740993n };

test("it refuses plain HTTP beyond loopback unless that is allowed", () => {
  const url = "HTTP://keyward.test:8082";
  expect(() => new KeywardClient({ url, token })).toThrow("keyward.test:8082 without TLS");
  expect(() => new KeywardClient({ url: ` ${url}`, token })).toThrow("without TLS");
  expect(() => new KeywardClient({ url, token, allowHttp: true })).not.toThrow();
});

test("it gets the same exact values sealed and plain, and the server's errors with their codes", async () => {
  const { url } = await serveWorker();
  for (const sealed of [true, false]) {
    const client = new KeywardClient({ url: `${url}/`, token: async () => `${token}\n`, sealed });
    expect(await client.resolve("db")).toMatchObject({ data: db, outcome: "allowed", region: "eu-west-1" });
    expect((await client.resolve("password", { workload: { tenant: "db" } })).data).toBe(db.password);
    await expect(client.resolve("abroad")).rejects.toMatchObject({ code: "residency_violation", status: 403 });

    const [found, absent] = await client.resolveAll([{ name: "db" }, { name: "absent" }]);
    expect([found, absent]).toMatchObject([{ data: db }, { code: "entry_not_found" }]);
    expect(absent).toBeInstanceOf(KeywardError);
  }
  await expect(new KeywardClient({ url }).resolve("db")).rejects.toMatchObject({ code: "unauthenticated" });
});

test("a relay sees no value, and cannot swap, replay or unseal a reply", async () => {
  const { url } = await serveWorker();
  const through = async (change = {}) => {
    const relay = await relayTo(url, change);
    return { relay, client: new KeywardClient({ url: relay.url, token }) };
  };
  const honest = await through();
  await honest.client.resolve("db");
  expect(JSON.stringify(honest.relay.replies)).not.toContain("tulip");

  const swapping = await through({ request: (body: object) => ({ ...body, name: "db" }) });
  await expect(swapping.client.resolve("password")).rejects.toThrow("another credential");
  const renumbering = await through({ reply: (body: object) => ({ ...body, request_id: "1" }) });
  await expect(renumbering.client.resolve("db")).rejects.toThrow("another request");
  const unsealing = await through({ request: ({ name }: any) => ({ name }) });
  await expect(unsealing.client.resolve("db")).rejects.toMatchObject({ code: "invalid_envelope" });
  const replaying = await through({ reply: (_: object, earlier: object[]) => earlier[0] });
  await replaying.client.resolve("db");
  await expect(replaying.client.resolve("db")).rejects.toMatchObject({ code: "invalid_envelope" });
});

test("a server that is down, silent or not keyward gives a coded error", async () => {
  const silent = await startHttp(() => undefined);
  const portal = await startHttp((_, response) => response.end("<html>Sign in"));
  for (const { stop } of [silent, portal]) onTestFinished(stop);
  const failure = (url: string, timeoutMs?: number) =>
    new KeywardClient({ url, token, timeoutMs }).resolve("db").catch(String);
  expect(await failure(`http://127.0.0.1:${await freePort()}`)).toContain("ECONNREFUSED");
  expect(await failure(silent.url, 50)).toContain("no answer in time");
  expect(await failure(portal.url)).toContain("not keyward's");
});

test("it loads no package at all", async () => {
  const options = { bundle: true, platform: "node", write: false, metafile: true } as const;
  const { metafile } = await build({ ...options, entryPoints: ["src/client/index.ts"] });
  expect(Object.keys(metafile.inputs).filter((file) => !/^src\/(client|core)\//.test(file))).toEqual([]);
});
