import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { keyward, serve, spawnKeyward } from "../../support/command.js";
import { startFakeVault } from "../../support/fakes/vault.js";
import { scratch } from "../../support/scratch.js";
import { PROVIDER_TOKEN, type Trace } from "./canaries.js";
import type { Cluster } from "./cluster.js";
import type { Fields, Stage } from "./stage.js";
import { filesIn, sqliteTables, storeContent, watchArguments } from "./traces.js";

const ADMIN = "admin-token-0123456789abcdef";

export const PATIENTLY = { timeout: 60_000, interval: 100 };

/** `keyward serve` on the stage, with a record of every byte that it shows or leaves. On a cluster a worker runs too. */
export async function startWatchedServer({ entries, config }: Stage, cluster?: Cluster) {
  const vault = await startFakeVault();
  onTestFinished(vault.stop);
  vault.tokens.add(PROVIDER_TOKEN);
  const keychain = Object.entries(entries).map(([name, { values, ...rest }]) => {
    vault.put(`secret/${name}`, values);
    const map = Object.fromEntries(Object.keys(values).map((key) => [key, `secret/${name}#${key}`]));
    return { name, provider: "vault", map, ...rest };
  });
  const settings = {
    ...config,
    ...(cluster && { ...cluster.settings, engine: { ...config.engine, ...cluster.settings.engine } }),
    keychain,
    master_key: { env: "MASTER_KEY" },
    providers: { vault: { address: vault.url, token: { env: "VAULT_TOKEN" } } },
    clients: [{ name: "admin", token: ADMIN, roles: ["admin"], allow: ["**"] }],
  };
  const masterKey = randomBytes(32);
  const cwd = scratch({ "keyward.yaml": JSON.stringify(settings), "tmp/.keep": "" });
  const env = {
    MASTER_KEY: masterKey.toString("base64"),
    VAULT_TOKEN: PROVIDER_TOKEN,
    TMPDIR: join(cwd, "tmp"),
    ...cluster?.env,
  };
  const seen = { traces: [] as Trace[], results: [] as Trace[], remembered: [] as Trace[] };

  async function start() {
    const started = await serve({ cwd, env });
    const worker = cluster && spawnKeyward(["worker"], { cwd, env });
    await worker?.printed(/keyward is working on/);
    const processes = [started, ...(worker ? [worker] : [])];
    return {
      ...started,
      processes: processes.map((each) => ({ ...each, arguments: watchArguments(each.child.pid!) })),
    };
  }
  let server = await start();

  async function request(path: string, body?: unknown) {
    const { status, text, json } = await server.request(path, ADMIN, body);
    expect(status, `${path}: ${text}`).toBe(200);
    seen.traces.push({ place: `reply of ${path}`, text });
    return json;
  }

  const register = (name: string, playbook: Fields) =>
    request("/api/catalog/register", {
      content: JSON.stringify({ apiVersion: "noetl.io/v2", kind: "Playbook", metadata: { name }, ...playbook }),
    });

  return {
    cwd,
    seen,
    request,
    register,
    async execute(name: string, playbook: Fields): Promise<string> {
      await register(name, playbook);
      return (await request("/api/execute", { path: name })).execution_id;
    },
    async ended(id: string) {
      const status = async () => (await request(`/api/executions/${id}/status`)).status;
      await expect.poll(status, PATIENTLY).not.toBe("RUNNING");
      await request(`/api/executions/${id}/events`);
      await request(`/console/executions/${id}`);
      const page = seen.traces.findLast(({ place }) => place.endsWith(`/console/executions/${id}`));
      const execution = await request(`/api/executions/${id}`);
      // The sign-in page answers 200 too.
      expect(page?.text).toContain(execution.path);
      return execution;
    },
    async command(...args: string[]) {
      const { status, stdout, stderr } = await keyward(args, { cwd, env });
      seen.traces.push({ place: `output of ${args[0]}`, text: stdout + stderr });
      return { status, printed: stdout + stderr };
    },
    /** Takes in the machine as it is while the server runs, and again as the signal leaves it. */
    async stop(signal: NodeJS.Signals) {
      await request("/metrics");
      seen.traces.push(...server.processes.flatMap((each) => each.arguments()), ...filesIn(cwd));
      for (const { child } of server.processes) child.kill(signal);
      for (const { stdout, stderr } of await Promise.all(server.processes.map(({ ended }) => ended))) {
        seen.traces.push({ place: "log", text: stdout + stderr });
      }
      seen.traces.push(...filesIn(cwd), ...((await cluster?.histories(masterKey)) ?? []));
      const tables = (await cluster?.tables()) ?? sqliteTables(join(cwd, ".keyward/keyward.db"));
      const stored = storeContent(tables, masterKey);
      for (const part of ["traces", "results", "remembered"] as const) seen[part] = seen[part].concat(stored[part]);
    },
    async restart() {
      server = await start();
    },
  };
}

export type WatchedServer = Awaited<ReturnType<typeof startWatchedServer>>;
