import { expect, onTestFinished, test } from "vitest";
import { createKeyward } from "../../src/app/keyward.js";
import { parseConfig } from "../../src/config/index.js";
import { playbook } from "../engine/support.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";

test("a playbook's token endpoint cannot be the agent that lends keyward its identity", async () => {
  await using agent = await startHttp(() => ({ access_token: "lent-token-5512" }));
  await using other = await startHttp(() => ({ access_token: "own-token-8830" }));
  const keyward = await createKeyward(parseConfig({}, { cwd: scratch(), env: { VAULT_AGENT_ADDR: agent.url } }));
  onTestFinished(() => keyward.close());
  const run = (endpoint: string) => {
    const content = playbook(`keychain: [{ name: t, kind: oauth2, endpoint: "${endpoint}" }]
workflow: [{ step: start, tool: { kind: noop, result: "{{ keychain.t.access_token }}" } }]`);
    return keyward.run({ playbook: { content } });
  };
  expect([(await run(agent.url)).status, agent.requests]).toEqual(["FAILED", []]);
  expect((await run(other.url)).status).toBe("COMPLETED");
});
