import { expect, test } from "vitest";
import { startHttp } from "../../../support/http.js";
import { testEngine } from "../../support.js";

/** Its nth login gives `minted-token-<n>`, and it takes those from `firstGood` on. */
async function service(firstGood: number) {
  let logins = 0;
  const server = await startHttp(({ url, headers }, response) => {
    if (url === "/token") return { access_token: `minted-token-${++logins}`, expires_in: 3600 };
    if (!(Number(headers.authorization?.at(-1)) >= firstGood)) response.statusCode = 401;
    return {};
  });
  const flow = (tool: string, loop = "") => `
keychain:
  - { name: api, kind: oauth2, endpoint: "${server.url}/token" }
  - { name: fixed, kind: bearer, token: a-fixed-token }
workflow:
  - { step: start, ${loop} tool: { kind: http, url: "${server.url}/data", ${tool} } }`;
  const calls = () => server.requests.filter(({ url }) => url === "/data").length;
  return { ...server, flow, calls, logins: () => logins };
}

test.each(["auth: api", `headers: { authorization: "Bearer {{ keychain.api.access_token }}" }`])(
  "a revoked token gives one new login, which parallel calls share: %s",
  async (tool) => {
    await using api = await service(2);
    const { run } = await testEngine();
    const { steps } = await run(api.flow(tool, `loop: { in: "{{ 8 }}", iterator: n, spec: { mode: parallel } },`));
    expect(steps.start).toMatchObject({ status: "success", data: { stats: { success: 8 } } });
    expect(api.logins()).toBe(2);
  },
);

test("a new token that is refused too gives no further login, and a fixed token gives no second call", async () => {
  await using api = await service(9);
  const { run } = await testEngine();
  const retrying = `auth: api, eval: [{ expr: "output.error", do: retry, attempts: 3 }]`;
  expect((await run(api.flow(retrying))).error?.status).toBe(401);
  expect([api.logins(), api.calls()]).toEqual([2, 4]);
  await run(api.flow("auth: fixed"));
  expect(api.calls()).toBe(5);
});
