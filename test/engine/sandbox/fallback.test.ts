import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { keyward, serve } from "../../support/command.js";
import { scratch } from "../../support/scratch.js";
import { playbookOf } from "./support.js";

const TOKEN = "author-token-0123456789abcdef";

test("a server with no sandbox goes on resolving, and refuses code", async () => {
  const cwd = scratch({
    "keyward.yaml": JSON.stringify({
      keychain: [{ name: "api", kind: "static", map: { token: "tulip-42-zebra" } }],
      clients: [{ name: "author", token: TOKEN, roles: ["resolve", "execute"], allow: ["api"] }],
    }),
  });
  const server = await serve({ cwd, env: { PATH: cwd, KEYWARD_SANDBOX: undefined } });
  expect((await server.request("/v1/resolve", TOKEN, { name: "api" })).json.data).toEqual({ token: "tulip-42-zebra" });

  const content = playbookOf([{ kind: "shell", shell: "/bin/sh", command: "true" }]);
  await server.request("/api/catalog/register", TOKEN, { content });
  const { execution_id } = (await server.request("/api/execute", TOKEN, { path: "code" })).json;
  const execution = async () => (await server.request(`/api/executions/${execution_id}`, TOKEN)).text;
  await expect.poll(execution, { timeout: 60_000 }).toMatch(/There is no sandbox.*are refused/);
  expect(await execution()).toContain("engine.sandbox: off");
  expect(server.text("stderr")).toContain("are refused");
});

test("`run` with no sandbox refuses code, until a variable or the configuration switches the sandbox off", async () => {
  const cwd = scratch({
    "p.yaml": playbookOf([{ kind: "shell", shell: "/bin/sh", command: ": > ran", env: { PATH: "/usr/bin:/bin" } }]),
    "on.yaml": "engine: { sandbox: auto }",
  });
  const run = (KEYWARD_SANDBOX?: string, ...args: string[]) =>
    keyward(["run", "p.yaml", ...args], { cwd, env: { PATH: cwd, KEYWARD_SANDBOX } });
  for (const refused of await Promise.all([run(), run("off", "--config", "on.yaml")])) {
    expect(refused.status).toBe(1);
    expect(refused.stderr).toMatch(/There is no sandbox.*KEYWARD_SANDBOX=off/s);
  }
  expect(existsSync(join(cwd, "ran"))).toBe(false);
  symlinkSync("/bin/cat", join(cwd, "cat"));
  expect((await run("off")).status).toBe(0);
  expect(existsSync(join(cwd, "ran"))).toBe(true);
});
