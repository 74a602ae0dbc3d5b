import { readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startHttp } from "../../support/http.js";
import { scratch } from "../../support/scratch.js";
import { startTools } from "./harness.js";
import { childrenDieWithKeyward } from "./own-process.js";

describe("the toolbox", () => {
  test("noop gives its result or a message, and makes no work directory", async () => {
    const { run, workRoot } = startTools();
    expect((await run("noop", {})).data).toEqual({ status: "ok", message: "noop" });
    expect((await run("noop", { result: false })).data).toBe(false);
    expect(readdirSync(workRoot)).toEqual([]);
  });

  test("an artifact comes back as it was put", async () => {
    const { run } = startTools();
    const { uri } = (await run("artifact", { action: "put", data: { id: 9007199254740993n } })).data;
    expect((await run("artifact", { action: "get" }, { input: { result_ref: uri } })).data).toEqual({
      id: 9007199254740993n,
    });
  });

  test.each(["http", "gateway", "postgres", "shell", "duckdb"])("%s without its main field fails the check", (kind) => {
    expect(startTools().toolbox.kinds.get(kind)?.check?.({})).toMatchObject([
      { hint: expect.stringContaining("Add one of") },
    ]);
  });

  test("no tool or code reaches the Vault agent that lends keyward its token", async () => {
    await using agent = await startHttp(() => ({}));
    await using other = await startHttp(() => ({}));
    const env = { VAULT_AGENT_ADDR: agent.url };
    const { run, workspace } = startTools({ env });
    for (const url of [agent.url, `http://localhost:${agent.port}`])
      expect((await run("http", { url })).error.code).toBe("destination_forbidden");
    expect(() => workspace.network.dial("127.0.0.1", agent.port)).toThrow("denied address");
    expect([agent.requests, (await run("http", { url: other.url })).status]).toEqual([[], "success"]);
    const allowed = startTools({ env, settings: { network: { allow: ["127.0.0.1"] } } });
    expect((await allowed.run("http", { url: agent.url })).status).toBe("success");
  });

  test("without bubblewrap, `required` runs nothing", async () => {
    const env = { PATH: scratch() };
    const strict = startTools({ env, settings: { sandbox: "required" } });
    await expect(strict.toolbox.sandboxStatus()).rejects.toMatchObject({ code: "invalid_config" });
    expect((await strict.run("shell", { command: "echo ran" })).error.code).toBe("invalid_config");
  });

  test("without bubblewrap, code is refused with the package's name, unless the sandbox is off", async () => {
    const env = { PATH: scratch() };
    const command = { command: "echo ran", shell: "/bin/sh", env: { PATH: "/usr/bin:/bin" } };
    symlinkSync("/bin/cat", join(env.PATH, "cat"));
    const automatic = startTools({ env, settings: { sandbox: "auto" } });
    expect((await automatic.run("shell", command)).error).toMatchObject({
      code: "missing_dependency",
      hint: expect.stringMatching(process.platform === "linux" ? /`bubblewrap`.*`engine.sandbox: off`/ : /off/),
    });
    expect((await automatic.run("noop", { result: 1 })).data).toBe(1);

    const switchedOff = startTools({ env, settings: { sandbox: "off" } });
    expect(await switchedOff.toolbox.sandboxStatus()).toMatchObject({
      active: false,
      message: expect.stringContaining("can read its configuration, keys"),
    });
    expect((await switchedOff.run("shell", command)).data.stdout).toBe("ran\n");
  });

  test("a work directory is removed although it holds a path of over 4,096 bytes", async () => {
    const { run, workspace, workRoot } = startTools();
    const code =
      "for _ in range(30):\n    os.mkdir('d' * 200)\n    os.chdir('d' * 200)\nopen('f', 'w').close()\nos.chmod('.', 0o500)";
    expect((await run("python", { code })).status).toBe("success");
    await workspace.close({ finished: true });
    expect(readdirSync(workRoot)).toEqual([]);
  });

  childrenDieWithKeyward("off");
});
