import fc from "fast-check";
import { expect, test } from "vitest";
import { admin, serve } from "../api/support.js";
import { PLANTED, cases, mutantsOf } from "./support.js";

const playbook = JSON.stringify({
  apiVersion: "noetl.io/v2",
  kind: "Playbook",
  metadata: { name: "sample" },
  workflow: [{ step: "start", tool: { kind: "noop" } }],
});
const period = { since: "30d", until: "2999-Q1" };
const checkpoints = [{ writer: "a", kind: "head", seq: 1, time: "2026-01-01T00:00:00Z", hash: "0", signature: "0" }];

test.each([
  ["/v1/watch", { names: ["db", "password"], workload: { tenant: "db" } }],
  ["/v1/executions", { playbook, payload: { a: 1 }, secrets: { key: btoa(PLANTED) }, lenient: true }],
  ["/v1/executions/ID/retry", { playbook, restart: true }],
  ["/v1/audit/verify", { ...period, public_keys: ["a"], checkpoints }],
  [
    "/v1/audit/attest",
    { ...period, home: ["in:eu"], only_in: ["in:eu"], not_in: ["us-*"], countries: { a: "DE" }, checkpoints },
  ],
  ["/v1/audit/export", { ...period, outcome: "denied", entry: "d*", region: "in:eu" }],
])("no body sent to %s breaks the server or brings a secret back", async (path, body) => {
  const keychain = [{ name: "password", provider: "local", ref: "{{ tenant }}#password" }];
  const { url, keyward } = await serve({ keychain, clients: [admin] }, { stored: { db: { password: PLANTED } } });
  const failing = playbook.replace('"noop"', '"noop", "result": "{{ 1 // 0 }}"');
  const { execution_id: id } = await keyward.run({ playbook: { content: failing } });
  const statuses = new Set<number>();
  await fc.assert(
    fc.asyncProperty(mutantsOf(body), async (mutant) => {
      const reply = await fetch(url + path.replace("ID", id), {
        method: "POST",
        headers: { authorization: "Bearer admin" },
        body: mutant,
      });
      statuses.add(reply.status);
      // A watch that was accepted stays open.
      const text = path === "/v1/watch" && reply.ok ? String(await reply.body!.cancel()) : await reply.text();
      expect([reply.status < 500, text.includes('"code":"internal"'), text.includes(PLANTED)], text).toEqual([
        true,
        false,
        false,
      ]);
    }),
    cases(60),
  );
  expect([...statuses]).toEqual(expect.arrayContaining([200, 400]));
});
