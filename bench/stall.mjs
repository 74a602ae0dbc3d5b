// How long a resolve can be kept waiting while the same server runs a heavy playbook, or reloads.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { TOKEN, playbookOf, scratch, serve } from "./support/command.mjs";
import { report, timeMs } from "./support/figures.mjs";

const LONGEST_WAIT_MS = 50;

const python = (code) => ({ kind: "python", input: { token: "{{ keychain.api.token }}" }, code });
const runaway = "{% for a in range(5000) %}{% for b in range(5000) %}{% endfor %}{% endfor %}";
const heavyPlaybooks = {
  "a template that runs to its limit": { ends: "FAILED", steps: [{ tool: { kind: "noop", result: runaway } }] },
  "a 30 MB result": {
    ends: "COMPLETED",
    steps: [
      { tool: python("result = [{'id': n, 'text': 'x' * 80} for n in range(300_000)]") },
      { tool: { kind: "noop", result: "{{ start | length }}" } },
    ],
  },
  "5,000 steps": { ends: "COMPLETED", steps: Array.from({ length: 5_000 }, () => ({ tool: { kind: "noop" } })) },
};

const settings = {
  keychain: [{ name: "api", kind: "static", map: { token: "not-a-real-token" } }],
  clients: [{ name: "author", token: TOKEN, roles: ["resolve", "execute"], allow: ["api"] }],
};
const keyward = await serve(settings);

function largeSettings() {
  const strict = { region: "eu-west-1", residency: "strict" };
  const many = (make) => Array.from({ length: 10_000 }, (_, n) => ({ ...make(n), ...strict }));
  const entries = many((n) => ({ name: `db${n}`, provider: "vault", ref: `kv/{{ tenant }}/app${n}/db` }));
  const rules = many((n) => ({ match: `vault:kv/*/app${n}/**` }));
  return { ...settings, keychain: [...settings.keychain, ...entries], rules };
}

function withTenants() {
  const rows = Array.from({ length: 100_000 }, (_, n) => `tenant${n},eu-west-1\n`).join("");
  return { ...settings, tenants: { file: join(scratch({ "tenants.csv": `tenant,region\n${rows}` }), "tenants.csv") } };
}

async function beside(name, work) {
  let done = false;
  const working = work().finally(() => (done = true));
  working.catch(() => undefined);
  const waits = [];
  while (!done) waits.push(await timeMs(() => keyward.request("/v1/resolve", { name: "api" })));
  await working;
  const longest = waits.reduce((a, b) => Math.max(a, b));
  report(`Slowest resolve beside ${name}, in ms`, longest, { atMost: LONGEST_WAIT_MS }, `of ${waits.length}`);
}

async function execute(steps) {
  const nameOf = (index) => (index === 0 ? "start" : `step${index}`);
  const workflow = steps.map((step, index) => ({
    ...step,
    step: nameOf(index),
    ...(index + 1 < steps.length && { next: nameOf(index + 1) }),
  }));
  const { path } = await keyward.request("/api/catalog/register", { content: playbookOf(workflow) });
  const { execution_id } = await keyward.request("/api/execute", { path });
  for (;;) {
    await sleep(250);
    const { status } = await keyward.request(`/api/executions/${execution_id}/status`);
    if (status !== "RUNNING") return status;
  }
}

try {
  await keyward.request("/v1/resolve", { name: "api" });
  for (const [name, { ends, steps }] of Object.entries(heavyPlaybooks)) {
    await beside(name, async () => {
      const status = await execute(steps);
      if (status !== ends) throw new Error(`The playbook with ${name} ended as ${status}.`);
    });
  }
  const reloads = { "10,000 entries and 10,000 rules": largeSettings(), "100,000 tenants": withTenants() };
  for (const [name, next] of Object.entries(reloads)) await beside(`a reload of ${name}`, () => keyward.reload(next));
} finally {
  await keyward.stop();
}
