import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { client } from "../api/support.js";
import { keyward, serve, spawnKeyward } from "../support/command.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";

const settings = {
  engine: { sandbox: "off" },
  keychain: [{ name: "api", kind: "static", map: { token: "tulip-42-zebra" } }],
  clients: ["ann", "bob", "eve"].map((name) =>
    client(name, { roles: ["execute"], allow: ["api"], team: name === "eve" ? "sales" : "finance" }),
  ),
};

const nightly = (url: string, month: string, wait = "true") => `
apiVersion: noetl.io/v2
kind: Playbook
metadata: { name: nightly }
workflow:
  - { step: start, tool: { kind: shell, command: "echo began; ${wait}; printf 'no end'" }, next: load }
  - step: load
    loop: { in: [acme, bolt, cora], iterator: tenant }
    tool: { kind: http, method: post, url: "${url}/{{ tenant }}?key={{ keychain.api.token }}", json: { month: ${month} } }`;

test("a teammate follows a run on the server, reads why it failed, and retries it with a correction", async () => {
  await using api = await startHttp(({ url, body }, response) => {
    if (url.startsWith("/bolt") && body.includes("13")) response.statusCode = 422;
    return { reason: "no month 13" };
  });
  const { url } = await serve({ cwd: scratch({ "keyward.yaml": JSON.stringify(settings) }) });
  const cwd = scratch();
  const wait = `until test -e ${join(cwd, "go")}; do sleep 0.05; done`;
  writeFileSync(join(cwd, "wrong.yaml"), nightly(api.url, "13", wait));
  writeFileSync(join(cwd, "right.yaml"), nightly(api.url, "12", wait));
  const as = (token: string) => ({ cwd, env: { KEYWARD_URL: url, KEYWARD_TOKEN: token } });
  const get = async (path: string) => (await fetch(url + path, { headers: { authorization: "Bearer bob" } })).json();

  const run = spawnKeyward(["run", "wrong.yaml"], as("ann"));
  await run.printed(/began\n/);
  const [{ execution_id: id }] = (await get("/api/executions")) as [{ execution_id: string }];
  const logs = spawnKeyward(["logs", id, "--follow"], as("bob"));
  await logs.printed(/began\n/);
  writeFileSync(join(cwd, "go"), "");
  expect((await run.ended).stdout).toContain("error (3 of 3, 1 failed)");
  expect((await logs.ended).stdout.split("\n")).toEqual([
    "start | began",
    "start | no end",
    `load[bolt] | error [HTTP_422]: ${api.url} answered with status 422.`,
    `load[bolt] |   request: POST ${api.url}/bolt?key=[secret]`,
    'load[bolt] |     json: {"month":13}',
    'load[bolt] |   response: {"reason":"no month 13"}',
    "load[bolt] |   hint: The response's body may say what is wrong with the request.",
    "",
  ]);
  expect(await get(`/api/executions/${id}/status`)).toMatchObject({
    loops: { load: { done: 3, failed: 1, total: 3 } },
  });

  const [stranger, retried] = await Promise.all([
    keyward(["retry", id], as("eve")),
    keyward(["retry", id, "--playbook", "right.yaml"], as("bob")),
  ]);
  expect(stranger.stderr).toContain("[not_found]");
  expect(retried).toMatchObject({ status: 0, stderr: expect.stringContaining("= start kept") });
  expect(api.requests.map((request) => request.url.split("?")[0])).toEqual(["/acme", "/bolt", "/cora", "/bolt"]);
});
