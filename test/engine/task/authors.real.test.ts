import { expect, test } from "vitest";
import { keyward, serve } from "../../support/command.js";
import { startHttp } from "../../support/http.js";
import { scratch } from "../../support/scratch.js";
import { playbook } from "../support.js";

const TOKEN = "tulip-42-zebra";
const US = "token-of-the-us-0123456789abcdef";

test("an author abroad gets a placeholder in code even under a waiver, and nothing without destinations", async () => {
  await using api = await startHttp(() => ({}));
  const strict = { values: { token: TOKEN }, region: "eu-west-1", residency: "strict" };
  const config = {
    region: "eu-west-1",
    keychain: [
      { name: "bound", ...strict, destinations: [api.url], allow_free_code: true },
      { name: "loose", ...strict },
    ],
    clients: [{ name: "us", token: US, roles: ["execute"], region: "us-east-1", allow: ["**"] }],
  };
  const cwd = scratch({ "keyward.yaml": JSON.stringify(config) });
  const server = await serve({ cwd });
  async function reversed(entry: string) {
    const code = `from urllib.request import Request, urlopen
urlopen(Request("${api.url}", headers={"Authorization": "Bearer " + t}))
result = t[::-1]`;
    const tool = { kind: "python", input: { t: `{{ keychain.${entry}.token }}` }, code };
    const content = playbook(`workflow: [{ step: start, tool: ${JSON.stringify(tool)} }]`);
    await server.request("/api/catalog/register", US, { content });
    const { execution_id: id } = (await server.request("/api/execute", US, { path: "test" })).json;
    const read = () => server.request(`/api/executions/${id}`, US);
    await expect.poll(async () => (await read()).json.status, { timeout: 60_000 }).not.toBe("RUNNING");
    const { json, text } = await read();
    expect(text).not.toContain([...TOKEN].reverse().join(""));
    return [json.status, text.includes("residency_violation")];
  }

  expect(await reversed("bound")).toEqual(["COMPLETED", false]);
  expect(await reversed("loose")).toEqual(["FAILED", true]);
  expect(api.requests.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${TOKEN}`]);
  const { status, stdout } = await keyward(["audit", "attest", "--home", "in:eu", "--only-in", "in:eu"], { cwd });
  expect([status, stdout]).toEqual([0, expect.stringMatching(/^Authors: +(\d) in us-east-1; \1 withheld from them$/m)]);
}, 120_000);
