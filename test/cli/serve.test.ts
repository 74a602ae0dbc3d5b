import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { auditRecords, keyward, keywardJson, serve, spawnKeyward } from "../support/command.js";
import { startFakeVault } from "../support/fakes/vault.js";
import { scratch } from "../support/scratch.js";

const TOKEN = "worker-token-0123456789abcdef";

const config = (allow: string, more = "") => `
region: us-east-1
keychain: [{ name: api, kind: static, map: { token: static-token-1 } }]
clients: [{ name: worker, token: ${TOKEN}, roles: [resolve], allow: [${allow}] }]
${more}`;

test("with no client it makes an admin token, and its start and stop are on record", async () => {
  const cwd = scratch();
  const server = await serve({ cwd });
  const token = readFileSync(/admin token is in ([^"]+)/.exec(server.text("stderr"))![1]!, "utf8").trim();
  expect((await server.request("/v1/audit", token)).status).toBe(200);
  const { status, stdout, stderr } = await server.stop();
  expect([status, stdout]).toEqual([0, ""]);
  expect(stderr).not.toContain(token);
  expect((await auditRecords({ cwd })).map(({ operation }) => operation)).toEqual(["policy_change", "start", "stop"]);
});

test("SIGHUP applies a good configuration and leaves the old one in force after a bad one", async () => {
  const cwd = scratch({ "keyward.yaml": config("other") });
  const server = await serve({ cwd });
  const resolveStatus = async () => (await server.request("/v1/resolve", TOKEN, { name: "api" })).status;
  async function reload(text: string, said: RegExp) {
    writeFileSync(join(cwd, "keyward.yaml"), text);
    server.child.kill("SIGHUP");
    await server.printed(said);
  }
  expect(await resolveStatus()).toBe(403);
  await reload(config("api"), /Reloaded/);
  expect(await resolveStatus()).toBe(200);
  await reload(config("other", "rulez: []"), /stays in force.*keyward.yaml:5:1.*rulez/);
  await reload(config("other", "engine: { errors: lenient }"), /`engine` cannot change/);
  expect(await resolveStatus()).toBe(200);
  const changes = (await auditRecords({ cwd })).filter(({ operation }) => operation === "policy_change");
  expect(changes).toHaveLength(2);
});

test("200 cold resolves at once make one provider call and 200 records; a denial makes no call and one", async () => {
  await using vault = await startFakeVault();
  vault.put("secret/db", { password: "from-vault-1" });
  const settings = {
    region: "us-east-1",
    providers: { vault: vault.settings },
    keychain: [
      { name: "db", provider: "vault", map: { password: "secret/db#password" } },
      {
        name: "eu",
        provider: "vault",
        map: { password: "secret/eu#password" },
        region: "eu-west-1",
        residency: "strict",
      },
    ],
    clients: [{ name: "worker", token: TOKEN, roles: ["resolve"], allow: ["**"] }],
  };
  const cwd = scratch({ "keyward.yaml": JSON.stringify(settings) });
  const server = await serve({ cwd });

  expect((await server.request("/v1/resolve", TOKEN, { name: "eu" })).json.code).toBe("residency_violation");
  expect(vault.requests).toEqual([]);
  expect(await auditRecords({ cwd }, "--outcome", "denied")).toHaveLength(1);

  const replies = await Promise.all(
    Array.from({ length: 200 }, () => server.request("/v1/resolve", TOKEN, { name: "db" })),
  );
  expect(new Set(replies.map(({ json }) => json.data.password))).toEqual(new Set(["from-vault-1"]));
  const reads = vault.requests.map(({ url }) => url).filter((url) => url !== "/v1/auth/token/renew-self");
  expect(reads).toEqual(["/v1/secret/data/db"]);
  const recorded = (await auditRecords({ cwd }, "--entry", "db")).map(({ request_id }) => request_id);
  expect(recorded.sort()).toEqual(replies.map(({ json }) => json.request_id).sort());
  expect(new Set(recorded).size).toBe(200);
});

test("the master key can live in a provider", async () => {
  await using vault = await startFakeVault();
  vault.put("secret/keyward", { key: randomBytes(32).toString("base64") });
  const settings = {
    providers: { vault: vault.settings },
    master_key: { provider: "vault", ref: "secret/keyward#key" },
  };
  const cwd = scratch({ "keyward.yaml": JSON.stringify(settings) });
  await keyward(["credential", "set", "api", "--type", "bearer"], { cwd, input: '{"token": "t-1"}' });
  expect((await keywardJson(["resolve", "api", "--reveal"], { cwd })).json.data).toEqual({ token: "t-1" });

  vault.put("secret/keyward", { key: randomBytes(32).toString("base64") });
  expect((await keyward(["resolve", "api"], { cwd })).stderr).toContain("decryption_failed");
});

test("a reload of an empty or broken file is refused, and shows in a metric and in doctor until one succeeds", async () => {
  const good = config("api").replace("[resolve]", "[resolve, metrics]");
  const cwd = scratch({ "keyward.yaml": good });
  const server = await serve({ cwd });
  async function reload(text: string, said: RegExp) {
    writeFileSync(join(cwd, "keyward.yaml"), text);
    server.child.kill("SIGHUP");
    await server.printed(said);
    return /^keyward_config_last_reload_successful (\d)/m.exec((await server.request("/metrics", TOKEN)).text)![1];
  }
  expect(await reload("\uFEFF# soon\r\n", /stays in force.*is empty/)).toBe("0");
  expect(await reload("region: us-east-1\n", /no longer has any client/)).toBe("0");
  expect(await reload("clients: [", /Invalid YAML/)).toBe("0");
  expect(existsSync(join(cwd, ".keyward", "admin.token"))).toBe(false);

  writeFileSync(join(cwd, "keyward.yaml"), good);
  const { json } = await keywardJson(["doctor"], { cwd });
  expect(json).toContainEqual(
    expect.objectContaining({ subject: "reload", status: "failed", message: expect.stringContaining("Invalid YAML") }),
  );
  expect(await reload(good, /Reloaded/)).toBe("1");
  expect(existsSync(join(cwd, ".keyward", "reload-failure.json"))).toBe(false);
});

test("SIGHUP during start-up does not end the server", async () => {
  await using vault = await startFakeVault();
  const data = { data: { key: randomBytes(32).toString("base64") }, metadata: {} };
  const settings = {
    listen: 0,
    providers: { vault: vault.settings },
    master_key: { provider: "vault", ref: "secret/k#key" },
  };
  // The server is waiting for its master key when the signal comes.
  vault.intercept(() => server.child.kill("SIGHUP") && { data }, 1);
  const server = spawnKeyward(["serve"], { cwd: scratch({ "keyward.yaml": JSON.stringify(settings) }) });
  await server.printed(/listening on/);
  await server.printed(/Reloaded/);
});

test("SIGHUP while the command is still loading is kept for a server, and ends any other command", async () => {
  const cwd = scratch({
    "keyward.yaml": "listen: 0",
    "hang-up.cjs": `const fs = require("node:fs"), { readFileSync } = fs;
      fs.readFileSync = (file, ...rest) => {
        if (String(file).endsWith("command.js")) process.kill(process.pid, "SIGHUP");
        return readFileSync(file, ...rest);
      };`,
  });
  const options = { cwd, env: { NODE_OPTIONS: "--require ./hang-up.cjs" } };
  await spawnKeyward(["serve"], options).printed(/Reloaded/);
  expect((await spawnKeyward(["executions", "list"], options).ended).signal).toBe("SIGHUP");
});
