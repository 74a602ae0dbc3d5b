import { expect, test } from "vitest";
import { admin, client, serve } from "./support.js";

const member = (name: string, team?: string, roles = ["execute", "resolve"]) =>
  client(name, { roles, team, allow: ["**"] });
const clients = [
  member("ada", "finance"),
  member("bo", "finance"),
  member("cy", "sales", ["execute", "resolve", "audit"]),
  member("solo"),
  admin,
];

const playbook = (path: string, tool: string) => `
apiVersion: noetl.io/v2
kind: Playbook
metadata: { name: ${path} }
keychain: [{ name: own, kind: static, map: { word: a-word-of-the-team } }]
workflow:
  - { step: start, tool: ${tool} }`;

async function teams() {
  const api = await serve({ clients });
  const register = async (who: string, path: string, tool: string) =>
    (await api.call(who, "POST /api/catalog/register", { content: playbook(path, tool) })).body;
  const start = async (who: string, body: object) => (await api.call(who, "POST /api/execute", body)).body;
  return { ...api, register, start };
}

test("each team has its own catalog, from which its child playbooks come too", async () => {
  const { call, register, start, keyward } = await teams();
  const ofFinance = await register("ada", "load", "{ kind: noop, result: first }");
  expect((await register("bo", "load", "{ kind: noop, result: finance }")).version).toBe(2);
  expect((await register("cy", "load", "{ kind: noop, result: sales }")).version).toBe(1);
  await register("ada", "parent", "{ kind: playbook, path: load }");
  const { steps } = await keyward.engine.result((await start("bo", { path: "parent" })).execution_id);
  expect(JSON.stringify(steps)).toContain('"finance"');

  const listed = async (who: string) => (await call(who, "POST /api/catalog/list", {})).body.entries.length;
  expect(await Promise.all(["ada", "cy", "solo", "admin"].map(listed))).toEqual([3, 1, 0, 4]);
  const { catalog_id } = ofFinance;
  for (const who of ["cy", "solo"]) {
    expect((await call(who, "POST /api/catalog/resource", { catalog_id })).status).toBe(404);
    expect((await call(who, `GET /api/keychain/catalog/${catalog_id}`)).status).toBe(404);
    expect((await start(who, { catalog_id })).code).toBe("not_found");
    expect((await start(who, { path: "parent" })).code).toBe("not_found");
  }
});

test("members see and cancel each other's runs, and to another team they are absent", async () => {
  const { call, register, start, resolve } = await teams();
  await register(
    "ada",
    "slow",
    "{ kind: noop, spec: { policy: { rules: [{ when: true, then: { do: retry, attempts: 9, delay: 60 } }] } } }",
  );
  const { execution_id: id } = await start("ada", { path: "slow" });
  const seenBy = async (who: string) => [
    (await call(who, "GET /api/executions")).body.length,
    (await call(who, `GET /api/executions/${id}`)).status,
  ];
  expect(await Promise.all(["bo", "admin", "cy", "solo"].map(seenBy))).toEqual([
    [1, 200],
    [1, 200],
    [0, 404],
    [0, 404],
  ]);
  expect((await call("cy", "GET /console/executions")).text).not.toContain(id);
  expect((await resolve("bo", { name: "own", execution_id: id })).status).toBe(200);
  expect((await resolve("cy", { name: "own", execution_id: id })).status).toBe(404);
  expect((await call("cy", `POST /api/executions/${id}/cancel`, {})).status).toBe(404);
  expect((await call("bo", `POST /api/executions/${id}/cancel`, {})).status).toBe(200);
});

test("a team's playbook that an admin starts gets the team's children", async () => {
  const { register, start, keyward } = await teams();
  await register("solo", "load", "{ kind: noop, result: stranger }");
  await register("ada", "load", "{ kind: noop, result: finance }");
  const { catalog_id } = await register("ada", "parent", "{ kind: playbook, path: load }");
  const { steps } = await keyward.engine.result((await start("admin", { catalog_id })).execution_id);
  expect(steps.start?.data).toBe("finance");
});

test("logs, outputs, retries and pages are absent to other teams, and to a starter who has left", async () => {
  const { call, register, start, keyward } = await teams();
  await register("ada", "load", "{ kind: http, url: not a URL }");
  const { execution_id: id } = await start("ada", { path: "load" });
  await keyward.engine.result(id);
  // As if `solo` had started it while in the team.
  await keyward.store.database.commit([
    { sql: "UPDATE executions SET starter = replace(starter, 'ada', 'solo')", params: [] },
  ]);
  for (const who of ["cy", "solo"]) {
    expect((await call(who, "GET /api/executions")).body).toEqual([]);
    for (const path of [`/v1/executions/${id}/logs`, `/console/executions/${id}`])
      expect((await call(who, `GET ${path}`)).status).toBe(404);
    expect((await call(who, `GET /v1/executions/${id}/outputs/a`)).text).toContain("has no execution with that id");
    expect((await call(who, `POST /v1/executions/${id}/retry`, {})).status).toBe(404);
  }
  expect((await call("bo", `GET /v1/executions/${id}/logs`)).body.entries).toHaveLength(1);
});
