import { createHash } from "node:crypto";
import { PassThrough } from "node:stream";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Agent, request } from "undici";
import { expect, onTestFinished, test, vi } from "vitest";
import { createKeyward } from "../../src/app/keyward.js";
import { startService } from "../../src/app/service.js";
import { configFrom, parseConfig } from "../../src/config/index.js";
import { packChecked } from "../../src/config/settings.js";
import { KeywardError } from "../../src/core/errors.js";
import { silentLog } from "../../src/core/log.js";
import { atOnce, inSlices } from "../../src/core/slices.js";
import { scratch } from "../support/scratch.js";
import { makeCertificate } from "../support/tls.js";

const many = <T>(make: (n: number) => T) => Array.from({ length: 2_000 }, (_, n) => make(n));

test("a large reload lets the event loop turn, and switches entries, rules and clients at one instant", async () => {
  const cwd = scratch();
  const configure = (written: object) => parseConfig(written, { cwd, env: {} });
  const keyward = await createKeyward(configure({}));
  onTestFinished(() => keyward.close());
  const strict = { region: "eu-west-1", residency: "strict" };
  const next = configure({
    keychain: many((n) => ({ name: `db${n}`, provider: "vault", ref: `kv/app${n}/db`, ...strict })),
    rules: many((n) => ({ match: `vault:kv/app${n}/**`, ...strict })),
  });
  const { digest: before } = keyward.keychain.policy();
  let [hasSwitched, isDone] = [false, false];
  const reloading = keyward.reload(next, () => (hasSwitched = true)).finally(() => (isDone = true));
  const seen: string[] = [];
  while (!isDone) {
    await nextTurn();
    const { keychain, config } = keyward;
    seen.push([hasSwitched, config === next, keychain.declares("db7"), keychain.policy().digest !== before].join());
  }
  await reloading;
  expect([...new Set(seen)]).toEqual(["false,false,false,false", "true,true,true,true"]);
  expect(seen.lastIndexOf("false,false,false,false")).toBeGreaterThan(2);

  const { text, digest } = keyward.keychain.policy();
  expect(JSON.stringify(await keyward.audit.policy(digest))).toBe(text);
  expect(createHash("sha256").update(text).digest("hex")).toBe(digest);
});

test("a configuration that another thread has checked is the same, with exact numbers", async () => {
  const input = `
keychain:
  - { name: api, kind: static, map: { version: 1.10, id: 0x1F } }
rules:
  - { match: "vault:kv/**", region: EU-west-1, residency: strict }
`;
  const source = { input, cwd: scratch(), env: {} };
  const { config, written } = atOnce(configFrom(source));
  const warnings = [config.place({ severity: "warning", path: ["rules", 0], message: "Odd.", hint: "Look." })];
  const checked = structuredClone(packChecked(written, warnings));
  const { config: again } = await inSlices(configFrom({ ...source, checked }));
  expect([again.keychain, again.rules, again.warnings]).toEqual([config.keychain, config.rules, warnings]);
});

async function serving(settings: object = {}, files: Record<string, string> = {}) {
  const cwd = scratch(files);
  const configure = (more: object) => parseConfig({ listen: "127.0.0.1:0", ...settings, ...more }, { cwd, env: {} });
  const errors: string[] = [];
  const keyward = await createKeyward(configure({}), { log: { ...silentLog, error: (_, text) => errors.push(text) } });
  const thread = { engine: keyward.engine, reload: vi.fn(async () => {}) };
  const service = await startService(keyward, thread);
  onTestFinished(() => service.close().then(() => keyward.close()));
  return { keyward, service, thread, configure, errors };
}

const withEntry = (name: string) => ({ keychain: [{ name, kind: "static", map: { a: "b" } }] });
const away = new KeywardError("store_unavailable", "The store is away.");

test("a reload that is refused late leaves the certificate and the policy as they were", async () => {
  const [old, next] = [makeCertificate(), makeCertificate()];
  const files = { "old.pem": old.cert, "old.key": old.key, "next.pem": next.cert, "next.key": next.key };
  const { keyward, service, thread, configure } = await serving({ tls: { cert: "old.pem", key: "old.key" } }, files);
  const changed = { tls: { cert: "next.pem", key: "next.key" }, ...withEntry("added") };
  await expect(service.reload(configure({ ...changed, tenants: { file: "absent.csv" } }))).rejects.toThrow(
    "absent.csv",
  );
  const dispatcher = new Agent({ connect: { ca: old.cert } });
  onTestFinished(() => dispatcher.destroy());
  expect((await request(`${service.url}/healthz`, { dispatcher })).statusCode).toBe(200);

  vi.spyOn(keyward.audit, "adoptPolicy").mockRejectedValueOnce(away);
  await expect(service.reload(configure(changed))).rejects.toThrow(away);
  expect([keyward.keychain.declares("added"), thread.reload.mock.calls]).toEqual([false, []]);
});

test("the engine's thread switches with the resolver, and a later failure is not called a refusal", async () => {
  const { keyward, service, thread, configure, errors } = await serving();
  let reloadsBeforeRevoking = 0;
  vi.spyOn(keyward.keychain, "revokeUngranted").mockImplementationOnce(async () => {
    reloadsBeforeRevoking = thread.reload.mock.calls.length;
    throw away;
  });
  await service.reload(configure(withEntry("added")));
  expect([keyward.keychain.declares("added"), reloadsBeforeRevoking]).toEqual([true, 1]);
  expect(errors).toEqual(["The new configuration is in force, but the reload did not finish. The store is away."]);
});

test("of two reloads at once, the later one stays in force", async () => {
  const { keyward, service, configure } = await serving();
  const slowly = async () => (await sleep(50), configure(withEntry("first")));
  await Promise.all([service.reload(slowly), service.reload(configure(withEntry("second")))]);
  expect(keyward.config.keychain.map(({ name }) => name)).toEqual(["second"]);
});

test("a request whose body arrives after a reload has the new grants", async () => {
  const clients = (allow: string[]) => [
    { name: "worker", token: "worker-token-4410-abcdef", allow },
    { name: "scraper", token: "scraper-token-9921-abcdef", roles: ["metrics"] },
  ];
  const { service, configure } = await serving({ clients: clients(["db"]) });
  const as = (token: string) => ({ authorization: `Bearer ${token}` });
  const body = new PassThrough();
  body.write("{");
  const reply = request(`${service.url}/v1/resolve`, { method: "POST", headers: as("worker-token-4410-abcdef"), body });
  const metrics = async () =>
    (await request(`${service.url}/metrics`, { headers: as("scraper-token-9921-abcdef") })).body.text();
  await expect.poll(metrics).toMatch(/in_flight 1$/m);
  await service.reload(configure({ clients: clients(["other"]), ...withEntry("db") }));
  body.end('"name": "db"}');
  expect((await reply).statusCode).toBe(403);
});
