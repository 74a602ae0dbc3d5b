import { mkdirSync, readFileSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createKeyward } from "../../src/app/keyward.js";
import { startService } from "../../src/app/service.js";
import { parseConfig } from "../../src/config/index.js";
import { client, serve } from "../api/support.js";
import { shell } from "../engine/drivers/files-contract.js";
import { playbook } from "../engine/support.js";
import { keyward, keywardJson } from "../support/command.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";

const ODD = "d/é 50%25 #?'.html";

test("outputs go to whoever may see the run, and never through a link", async () => {
  const member = (name: string, team: string) => client(name, { roles: ["execute"], team });
  const api = await serve({ clients: [member("ann", "a"), member("abe", "a"), member("bob", "b")] });
  const body = { playbook: playbook(shell(`mkdir d; printf '\\377\\0<b>' > "${ODD}"`, ["d"])) };
  const id = (await api.call("ann", "POST /v1/executions", body)).body.execution_id;
  await api.keyward.engine.result(id);
  for (const root of ["/v1", "/console"]) {
    const line = `GET ${root}/executions/${id}/outputs/${ODD.split("/").map(encodeURIComponent).join("/")}`;
    expect((await api.call("abe", line)).headers, root).toMatchObject({
      "content-type": "application/octet-stream",
      "content-length": "5",
      "content-disposition": "attachment; filename*=UTF-8''%C3%A9%2050%2525%20%23%3F%27.html",
    });
    expect((await api.call("bob", line)).status, root).toBe(404);
  }

  const [cwd, elsewhere] = [scratch(), scratch()];
  const download = (...args: string[]) =>
    keyward(["executions", "download", id, ...args], { cwd, env: { KEYWARD_URL: api.url, KEYWARD_TOKEN: "abe" } });
  expect((await download("--out", "got")).status).toBe(0);
  expect(readFileSync(join(cwd, "got", ODD), "latin1")).toBe("\xff\0<b>");
  mkdirSync(join(cwd, "linked"));
  symlinkSync(elsewhere, join(cwd, "linked/d"));
  const [again, linked] = await Promise.all([download("--out", "got"), download("--out", "linked", "--force")]);
  expect(again.stderr).toContain("--force");
  expect(linked.stderr).toContain("is a link");
  expect(readdirSync(elsewhere)).toEqual([]);
});

test.each([
  ["../escaped", "not a plain relative path"],
  ["cut", "did not arrive whole"],
])("a server's output %s is not saved", async (name, message) => {
  await using server = await startHttp(() => ({ status: "COMPLETED", outputs: [{ name, size: 1, sha256: "00" }] }));
  const cwd = scratch({ "out/kept": "" });
  const env = { KEYWARD_URL: server.url, KEYWARD_TOKEN: "t" };
  expect((await keyward(["executions", "download", "1", "--out", "out"], { cwd, env })).stderr).toContain(message);
  expect(readdirSync(cwd, { recursive: true })).toEqual(["out", "out/kept"]);
});

test("`run` lists its outputs but keeps none of keyward's own files, and `prune` deletes the run", async () => {
  const cwd = scratch({ "keyward.yaml": "data: store", "p.yaml": playbook(shell("echo hi > a.csv", ["**"])) });
  const run = await keyward(["run", "p.yaml"], { cwd });
  expect(run.stdout).toMatch(/output +bytes\na\.csv +3\nCOMPLETED/i);
  expect((await keywardJson(["executions", "prune", "--before", "0s"], { cwd })).json).toMatchObject({ count: 1 });
});

test("a server applies `engine.retention`", async () => {
  const cwd = scratch();
  expect(() => parseConfig({ engine: { retention: 90 } }, { cwd, env: {} })).toThrow(/an hour or more/);
  const app = await createKeyward(parseConfig({ listen: 0, engine: { retention: "90d" } }, { cwd, env: {} }));
  onTestFinished(() => app.close());
  const run = async () =>
    (await app.run({ playbook: { content: playbook("workflow: [{ step: start, tool: { kind: noop } }]") } }))
      .execution_id;
  await run();
  const ended = new Date(Date.now() - 91 * 86_400_000).toISOString();
  await app.store.database.commit([
    { sql: "UPDATE executions SET started_at = ?, completed_at = ?", params: [ended, ended] },
  ]);
  const recent = await run();
  const service = await startService(app);
  onTestFinished(() => service.close());
  const ids = async () => (await app.engine.executions.list({})).map((each) => each.execution_id);
  await expect.poll(ids, { timeout: 20_000 }).toEqual([recent]);
});
