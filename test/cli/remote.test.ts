import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { client, serve as serveInProcess } from "../api/support.js";
import { keyward, keywardJson, serve, spawnKeyward } from "../support/command.js";
import { scratch } from "../support/scratch.js";
import { makeCertificate } from "../support/tls.js";

const settings = {
  region: "us-east-1",
  engine: { sandbox: "off" },
  keychain: [
    { name: "db.main", kind: "static", map: { "tls.key": "tulip-42-zebra" } },
    { name: "other", kind: "static", map: { token: "other-token-1" } },
    { name: "bound", kind: "static", map: { token: "bound-token-1" }, destinations: ["https://api.example.com"] },
    { name: "eu", kind: "static", map: { token: "eu-token-1" }, region: "eu-west-1", residency: "strict" },
  ],
  clients: [
    client("app", { allow: ["db.main", "bound", "eu"], sealed_only: true }),
    client("author", { roles: ["execute"], allow: ["db.main"], workload: { tenant: "acme" } }),
    client("stranger", { roles: ["execute"] }),
    client("auditor", { roles: ["audit"] }),
  ],
};

/** In a directory whose configuration is broken, so that reading it would show. */
function as(token: string, url: string, files: Record<string, string> = {}) {
  return { cwd: scratch({ "keyward.yaml": "{", ...files }), env: { KEYWARD_URL: url, KEYWARD_TOKEN: token } };
}

test("resolve and exec act as the client, with sealed replies and no store", async () => {
  const server = await serveInProcess(settings, { stored: {} });
  const app = as("app", server.url);
  const exec = (path: string) =>
    keyward(["exec", "--env", `P=${path}`, "--", "sh", "-c", 'echo $P ${#P} "$KEYWARD_TOKEN"'], app);
  const [resolved, ran, bound, ungranted, foreign, localOnly] = await Promise.all([
    keywardJson(["resolve", "db.main", "--reveal"], app),
    exec("db.main.tls.key"),
    exec("bound.token"),
    keyward(["resolve", "other"], app),
    keyward(["resolve", "eu"], app),
    keyward(["credential", "list"], app),
  ]);
  expect(resolved.json).toMatchObject({ data: { "tls.key": "tulip-42-zebra" }, outcome: "allowed" });
  expect(ran).toMatchObject({ status: 0, stdout: "[secret] 14 \n" });
  expect(bound).toMatchObject({ status: 3, stderr: expect.stringContaining("destination_forbidden") });
  expect(ungranted).toMatchObject({ status: 3, stderr: expect.stringContaining("[forbidden]") });
  expect(foreign).toMatchObject({ status: 3, stderr: expect.stringContaining("residency_violation") });
  expect(localOnly).toMatchObject({ status: 2, stderr: expect.stringContaining("`keyward credential list` does not") });
  expect(await server.records()).toContainEqual(
    expect.objectContaining({ client: "app", request_id: resolved.json.request_id }),
  );
  expect(readdirSync(app.cwd)).toEqual(["keyward.yaml"]);
});

test("it takes a token from a file, a private CA and a client certificate", async () => {
  const [own, mesh] = [makeCertificate(), makeCertificate("mesh")];
  const files = { "cert.pem": own.cert, "key.pem": own.key, "mesh.pem": mesh.cert, "mesh.key": mesh.key };
  const tls = { cert: "cert.pem", key: "key.pem", client_ca: "mesh.pem" };
  const clients = [...settings.clients, { name: "mesh", certificate: { common_name: "mesh" }, allow: ["other"] }];
  const { url } = await serveInProcess({ ...settings, tls, clients }, { files });
  const cwd = scratch({ ...files, token: "\uFEFFapp\r\n" });
  const resolve = (name: string, env: Record<string, string>) => keyward(["resolve", name, "--url", url], { cwd, env });
  const [byFile, byCertificate, untrusted, anonymous] = await Promise.all([
    resolve("db.main", { KEYWARD_CA: "cert.pem", KEYWARD_TOKEN_FILE: "token" }),
    resolve("other", { KEYWARD_CA: "cert.pem", KEYWARD_CLIENT_CERT: "mesh.pem", KEYWARD_CLIENT_KEY: "mesh.key" }),
    resolve("db.main", { KEYWARD_TOKEN: "app" }),
    resolve("db.main", {}),
  ]);
  expect([byFile.status, byCertificate.status]).toEqual([0, 0]);
  expect(untrusted).toMatchObject({ status: 1, stderr: expect.stringContaining("SELF_SIGNED") });
  expect(anonymous).toMatchObject({ status: 2, stderr: expect.stringContaining("Set KEYWARD_TOKEN") });
});

test("plain HTTP beyond loopback gets no token unless it is allowed", async () => {
  const server = await serveInProcess(settings);
  // It reaches the same listener, and is not known to be loopback.
  const url = server.url.replace("127.0.0.1", "0.0.0.0");
  const resolve = (env: object) =>
    keyward(["resolve", "db.main", "--url", url], { cwd: scratch(), env: { KEYWARD_TOKEN: "app", ...env } });
  const [refused, allowed] = await Promise.all([resolve({}), resolve({ KEYWARD_ALLOW_HTTP: "true" })]);
  expect(refused).toMatchObject({ status: 2, stderr: expect.stringContaining("without TLS") });
  expect(allowed.status).toBe(0);
});

const playbook = (tool: object) =>
  JSON.stringify({
    apiVersion: "noetl.io/v2",
    kind: "Playbook",
    metadata: { name: "sample" },
    workload: { count: 1, tenant: "none", key: "" },
    workflow: [{ step: "start", tool }],
  });

test("run and executions act on the server, as the client that started the run", async () => {
  const { url } = await serve({ cwd: scratch({ "keyward.yaml": JSON.stringify(settings) }) });
  const result = {
    next: "{{ workload.count + 1 }}",
    price: "{{ workload.price }}",
    tenant: "{{ workload.tenant }}",
    key: "{{ workload.key }}",
  };
  const author = as("author", url, {
    "ok.yaml": playbook({ kind: "noop", result }),
    "refused.yaml": playbook({ kind: "noop", result: "{{ keychain.other.token }}" }),
    "slow.yaml": playbook({ kind: "shell", command: "sleep 100" }),
    key: "given-by-file\n",
  });
  const slow = spawnKeyward(["run", "slow.yaml"], author);
  const [ok, refused, unpinned, exposing] = await Promise.all([
    keywardJson(
      ["run", "ok.yaml", "--set", "count=41", "--payload", '{"price": 1.10}', "--secret", "key=@key"],
      author,
    ),
    keyward(["run", "refused.yaml"], author),
    keyward(["run", "ok.yaml", "--secret", "tenant=@key"], author),
    keyward(["run", "ok.yaml", "--expose", "/"], author),
  ]);
  expect(ok.json).toMatchObject({
    status: "COMPLETED",
    steps: { start: { data: { next: 42, tenant: "acme", key: "[secret]" } } },
  });
  expect(ok.stdout).toContain('"price": 1.10');
  expect(ok.stderr).toContain("✓ start");
  expect([refused.status, unpinned.status, exposing.status]).toEqual([3, 3, 2]);
  expect(unpinned.stderr).toContain("pinned");

  const id = ok.json.execution_id;
  const running = async () => (await keywardJson(["executions", "list", "--status", "running"], author)).json;
  await expect.poll(running, { timeout: 60_000 }).toHaveLength(1);
  const [shown, hidden] = await Promise.all([
    keywardJson(["executions", "show", id], author),
    keyward(["executions", "show", id], as("stranger", url)),
  ]);
  expect(shown.json).toEqual(ok.json);
  expect(hidden).toMatchObject({ status: 1, stderr: expect.stringContaining("not_found") });
  slow.child.kill("SIGINT");
  expect(await slow.ended).toMatchObject({ status: 1, stdout: expect.stringContaining("CANCELLED") });
});

test("the audit commands print the same against a server as on its store, and an export verifies offline", async () => {
  const server = await serveInProcess(settings);
  for (const name of ["db.main", "eu", "other"]) await server.keyward.resolve(name).catch(() => undefined);
  const stricter = {
    ...settings,
    rules: [],
    keychain: [{ ...settings.keychain[0], region: "eu-west-1", residency: "strict" }],
  };
  const auditor = as("auditor", server.url, { "stricter.yaml": JSON.stringify(stricter) });
  writeFileSync(join(server.cwd, "keyward.yaml"), JSON.stringify(settings));
  const period = ["--until", new Date(Date.now() + 1).toISOString()];
  for (const args of [
    ["list", "--operation", "resolve", "--outcome", "denied,allowed"],
    ["report", "--what-if", "stricter.yaml", ...period],
    ["attest", "--home", "in:eu", "--only-in", "in:eu", "--json", ...period],
    ["key"],
  ]) {
    const [remote, local] = await Promise.all([
      keyward(["audit", ...args], auditor),
      keyward(["audit", ...args, "--config", join(server.cwd, "keyward.yaml")], auditor),
    ]);
    expect(remote.stdout, remote.stderr).not.toBe("");
    expect(remote).toEqual(local);
  }

  const follower = spawnKeyward(["audit", "list", "--follow", "--operation", "export"], auditor);
  const [exported, verified, page, pruned, refused] = await Promise.all([
    keywardJson(["audit", "export", "--out", "evidence"], auditor),
    keywardJson(["audit", "verify"], auditor),
    keyward(["audit", "report", "--format", "html"], auditor),
    keyward(["audit", "prune", "--before", "1s"], auditor),
    keyward(["audit", "export", "--out", "stolen"], { ...auditor, env: { ...auditor.env, KEYWARD_TOKEN: "app" } }),
  ]);
  expect(verified.json).toMatchObject({ ok: true, results: [{ source: `${server.url}/` }] });
  expect(page.stdout).toContain("Residency report");
  expect([pruned.status, refused.status, readdirSync(join(auditor.cwd, "stolen"))]).toEqual([2, 3, []]);
  expect(readFileSync(join(auditor.cwd, "evidence/records.jsonl"), "utf8")).toContain('"outcome":"denied"');
  const offline = await keywardJson(["audit", "verify", "evidence", "--key", exported.json.public_key], auditor);
  expect(offline.json).toMatchObject({ ok: true, results: [{ count: exported.json.count }] });

  await follower.printed(/"client":"auditor"/);
  await server.reload({ ...settings, clients: [settings.clients[0]] });
  const exportAgain = () =>
    server.keyward.audit.note("export", { client: "operator" }).then(() => follower.child.exitCode);
  await expect.poll(exportAgain, { interval: 200, timeout: 60_000 }).toBe(1);
  expect((await follower.ended).stderr).toContain("unauthenticated");
});
