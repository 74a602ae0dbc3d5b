import { existsSync, readFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../scripts/free-port.mjs";
import { startServer } from "../../src/api/index.js";
import { replaceFile } from "../../src/cli/agent/secret-file.js";
import { readTemplates, renderFile } from "../../src/cli/agent/template.js";
import { keepCurrent } from "../../src/cli/keep-current.js";
import { parseConfig } from "../../src/config/index.js";
import { Secret } from "../../src/core/secret.js";
import { admin, client, serve } from "../api/support.js";
import { keyward, spawnKeyward } from "../support/command.js";
import { startFakeVault } from "../support/fakes/vault.js";
import { scratch } from "../support/scratch.js";

/** Far below `--interval`, so that only the watch can have brought a change. */
const SOON = { timeout: 40_000, interval: 20 };

async function setUp(files: Record<string, string> = {}) {
  const vault = await startFakeVault();
  onTestFinished(vault.stop);
  vault.put("secret/db", { password: "first-password" });
  const settings = {
    listen: await freePort(),
    providers: { vault: vault.settings },
    keychain: [{ name: "pg", provider: "vault", map: { password: "secret/db#password" } }],
    clients: [admin, client("app", { allow: ["pg", "db"] })],
  };
  const server = await serve(settings);
  const cwd = scratch(files);
  const read = (file: string) => (existsSync(join(cwd, file)) ? readFileSync(join(cwd, file), "utf8") : undefined);
  return {
    vault,
    server,
    settings,
    read,
    app: { cwd, env: { KEYWARD_URL: server.url, KEYWARD_TOKEN: "app" } },
    holds: (file: string, text: string) => expect.poll(() => read(file), SOON).toBe(text),
    async rotate(password: string) {
      vault.put("secret/db", { password });
      await server.keyward.keychain.invalidate("pg", server.keyward.operator);
    },
  };
}

test("it follows a revocation, an emptied secret, a withdrawn grant and a server's restart", async () => {
  const files = { "pg.j2": "password={{ keychain.pg.password }}\n", "db.j2": "{{ keychain.db.password }}" };
  const { vault, server, settings, app, read, holds, rotate } = await setUp(files);
  const templates = ["--template", "pg.j2:run/pg", "--template", "db.j2:run/db"];
  const hook = 'cat run/pg | tee -a seen; echo "[$KEYWARD_TOKEN]"';
  const agent = spawnKeyward(["agent", ...templates, "--on-change", hook, "--interval", "1h"], app);
  await holds("seen", "password=first-password\n");
  expect([statSync(join(app.cwd, "run")).mode & 0o777, statSync(join(app.cwd, "run/pg")).mode & 0o777]).toEqual([
    0o700, 0o600,
  ]);

  vault.put("secret/db", { password: "second-password" });
  expect((await keyward(["revoke", "--entry", "pg"], app)).status).toBe(3);
  expect(
    (await keyward(["revoke", "--entry", "pg"], { ...app, env: { ...app.env, KEYWARD_TOKEN: "admin" } })).status,
  ).toBe(0);
  await holds("seen", "password=first-password\npassword=second-password\n");

  await rotate("");
  await agent.printed(/pg\.j2: `pg\.password` is empty/);
  await server.call("admin", "POST /api/credentials", {
    name: "db",
    type: "postgres",
    data: { password: "stored-anew" },
  });
  await holds("run/db", "stored-anew");
  expect(read("run/pg")).toBe("password=second-password\n");

  await server.close();
  await agent.printed(/could not be reached/);
  await rotate("third-password");
  const restarted = await startServer(server.keyward, server.keyward.config.api);
  onTestFinished(() => restarted.close());
  await holds("run/pg", "password=third-password\n");

  const { api } = parseConfig({ ...settings, clients: [client("app", { allow: ["db"] })] });
  (await restarted.prepare(api))();
  await rotate("fourth-password");
  await agent.printed(/\[forbidden\]/);
  agent.child.kill("SIGTERM");
  const { status, stdout, stderr } = await agent.ended;
  expect([status, read("run/pg"), readdirSync(join(app.cwd, "run"))]).toEqual([
    0,
    "password=third-password\n",
    ["db", "pg"],
  ]);
  expect(stdout).toContain("password=[secret]\n[]\n");
  expect(stdout + stderr).not.toContain("-password");
});

test("--once writes and exits, and an agent that is refused at its start ends too", async () => {
  const { app, read } = await setUp({ "pg.j2": "{{ keychain.pg.password }}", "no.j2": "{{ keychain.absent }}" });
  const [once, refused, failing] = await Promise.all([
    keyward(["agent", "--template", "pg.j2:pg", "--once"], app),
    keyward(["agent", "--template", "no.j2:no"], app),
    keyward(["agent", "--template", "pg.j2:pg2", "--once", "--on-change", "exit 4"], app),
  ]);
  expect([once.status, read("pg")]).toEqual([0, "first-password"]);
  expect([refused.status, read("no")]).toEqual([1, undefined]);
  expect(failing).toMatchObject({ status: 1, stderr: expect.stringContaining("ended with status 4") });
});

test("exec --restart-on-change restarts for a new value only, and ends as the command does", async () => {
  const { app, holds, rotate, server } = await setUp();
  const script = `trap 'echo stopped >> log; exit 9' TERM; echo "$P" | tee -a log; while :; do sleep 0.05; done`;
  const flags = ["--env", "P=pg.password", "--restart-on-change", "--interval", "1h"];
  const running = spawnKeyward(["exec", ...flags, "--", "sh", "-c", script], app);
  await holds("log", "first-password\n");
  const reads = async () => (await server.records()).length;
  await expect.poll(reads, SOON).toBe(2);
  await rotate("first-password");
  await expect.poll(reads, SOON).toBeGreaterThan(2);
  await rotate("second-password");
  await holds("log", "first-password\nstopped\nsecond-password\n");
  running.child.kill("SIGTERM");
  expect(await running.ended).toMatchObject({ status: 9, stdout: "[secret]\n[secret]\n" });
});

test("a secret that changes with each read does not keep the loop spinning", async () => {
  let rounds = 0;
  const target = { resolve: undefined!, watch: async () => ({ changed: Promise.resolve() }) };
  const refresh = async () => (rounds++, await new Promise(setImmediate), { failures: [], expiresAt: Infinity });
  await keepCurrent(target, ["a"], refresh, { set: {}, interval: 60_000, signal: AbortSignal.timeout(200) });
  expect(rounds).toBeLessThanOrEqual(3);
});

async function rendered(text: string) {
  const cwd = scratch({ "t.j2": text });
  const value = {
    key: new Secret(Buffer.of(0xff, 0)),
    port: new Secret("1.10", true),
    none: new Secret("null", true),
    text: new Secret("{{ 1 }}\n"),
    nested: new Secret('{"password":""}', true),
  };
  const credential = { name: "a.b", type: undefined, value, publicKeys: [], destinations: [] };
  const [template] = await readTemplates([`${cwd}/t.j2:${cwd}/t`]);
  return renderFile(template!, new Map([["a.b", credential]]), { tenant: "acme" }).toString("latin1");
}

test.each([
  ['\uFEFF{{ workload.tenant }}={{ keychain["a.b"].text }}\r\n', "acme={{ 1 }}\n\r\n"],
  ['{"port": {{ keychain["a.b"].port }}}', '{"port": 1.10}'],
  ['{{ keychain["a.b"].key }}\n', "\xff\0"],
  ['key={{ keychain["a.b"].key.base64 }}', "key=/wA="],
  ['{% set db = keychain["a.b"] %}port={{ db.port }}', "port=1.10"],
])("the template %j gives the exact value", async (text, expected) => {
  expect(await rendered(text)).toBe(expected);
});

test.each([
  ['key={{ keychain["a.b"].key }}', "is binary"],
  ['x={{ keychain["a.b"].none }}', "is empty"],
  ['x={{ keychain["a.b"].nested.password }}', "nested.password` is empty"],
  ['{% set db = keychain["a.b"] %}x={{ db.none }}', "none` is empty"],
  ['{% for key, value in keychain["a.b"].items() %}{{ key }}={{ value }}{% endfor %}', "none` is empty"],
  ['x={{ keychain["a.b"].txet | default("") }}', "txet"],
  ['{{ keychain["a.b"].text }}{{ wrkload.tenant }}', "wrkload"],
  ["{{ keychain[workload.tenant].text }}", "without naming an entry"],
  ['{% if false %}{{ keychain["a.b"].text }}{% endif %}\n', "renders to nothing"],
  ["plain", "reads no entry"],
])("the template %j is refused", async (text, said) => {
  await expect(rendered(text)).rejects.toThrow(new RegExp(`t\\.j2: .*${said}`));
});

test("a file is replaced by a new one, and a loose mode or a leftover is put right", async () => {
  const cwd = scratch({ file: "same", ".file.keyward-1": "left by a crash" });
  const file = join(cwd, "file");
  expect([await replaceFile(file, Buffer.from("same")), statSync(file).mode & 0o777]).toEqual([false, 0o600]);
  const { ino } = statSync(file);
  expect([await replaceFile(file, Buffer.from("new")), statSync(file).ino === ino]).toEqual([true, false]);
  expect(readdirSync(cwd)).toEqual(["file"]);
  await expect(replaceFile(cwd, Buffer.from("x"))).rejects.toThrow("not a regular file");
});
