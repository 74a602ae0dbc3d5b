// Each kind of input has a usual size, and `prepare` gives the work to be timed for a size.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { startService } from "../../dist/index.js";
import { TOKEN, playbookOf, scratch } from "./command.mjs";
import { importSource } from "./source.mjs";

const { render, splitStatements, Masker, Secret } = await importSource({
  render: "template/index.ts",
  splitStatements: "engine/tools/sql/split.ts",
  Masker: "core/mask/masker.ts",
  Secret: "core/secret.ts",
});

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const keyed = (count, make) => Object.fromEntries(times(count, (index) => [`key${index}`, make(index)]));
const entries = (count) => times(count, (index) => ({ name: `entry${index}`, kind: "static", map: { token: "abcd" } }));
const noop = (result) => ({ kind: "noop", result });
const stepName = (index) => (index === 0 ? "start" : `step${index}`);
const chain = (count) =>
  times(count, (index) => ({
    step: stepName(index),
    tool: noop(`{{ ${stepName(Math.max(0, index - 1))}.n }}`),
    ...(index + 1 < count && { next: stepName(index + 1) }),
  }));

const fan = (count, branch) => [
  {
    step: "start",
    tool: noop(0),
    next: { spec: { mode: "inclusive" }, arcs: times(count, (n) => ({ step: `b${n}` })) },
  },
  ...times(count, (n) => ({ step: `b${n}`, next: "end", ...branch(n) })),
  { step: "end", tool: noop("joined") },
];
const secretOf = (n) => noop({ [`key${n}`]: `{{ keychain.entry${n}.token }}` });

let fresh = 0;

const reading = (usual, write) => ({
  usual,
  async prepare(size, { open }) {
    const { engine, operator } = await open();
    const content = write(size);
    return () => engine.catalog.register(content, operator.identity);
  },
});

const refusing = (usual, write) => ({
  usual,
  async prepare(size, bench) {
    const register = await reading(usual, write).prepare(size, bench);
    return async () => {
      const { problems } = await register().catch((error) => error);
      if (!(problems?.length >= size)) throw new Error("Not every fault was found.");
    };
  },
});

const running = (usual, workflowOf, workloadOf = () => ({})) => ({
  usual,
  async prepare(size, { open, run }) {
    const [keyward, workflow, workload] = [await open(), workflowOf(size), workloadOf(size)];
    return () => run(keyward, workflow, workload);
  },
});

/** As many entries as tasks, each with a value of its own that ends up in a result. */
const withSecrets = (usual, workflowOf) => ({
  usual,
  async prepare(size, { open, run }) {
    const keychain = entries(size).map((entry) => ({ ...entry, map: { token: randomUUID() } }));
    const [keyward, workflow] = [await open({ keychain }), workflowOf(size)];
    return () => run(keyward, workflow);
  },
});

const onTemporal = ({ usual, prepare }) => ({
  usual,
  prepare: (size, bench) => prepare(size, { ...bench, open: bench.openOnTemporal }),
});

const pipeline = (size, taskOf) => [{ step: "start", tool: times(size, (n) => ({ name: `task${n}`, ...taskOf(n) })) }];
const withKey = (n) => ({ ...noop({ [`key${n}`]: n }), set: { [`ctx.v${n}`]: n } });

const configuring = (usual, settingsOf) => ({
  usual,
  async prepare(size, { open, configure }) {
    const [keyward, text] = [await open(), JSON.stringify(settingsOf(size))];
    return () => keyward.reload(configure(text));
  },
});

/** Asks about an execution of `size` steps. */
const asking = (usual, ask) => ({
  usual,
  async prepare(size, { open, run }) {
    const keyward = await open();
    const id = await run(keyward, chain(size));
    return () => ask(keyward.engine.executions, id, size);
  },
});

const withWorkload = (text) =>
  `apiVersion: noetl.io/v2\nkind: Playbook\nmetadata: { name: bench }\nworkflow: [{ step: start, tool: { kind: noop } }]\nworkload:\n${text}`;

export const inputs = {
  "steps read": reading(150, (size) => playbookOf(chain(size))),
  "steps run": running(100, chain),
  "misspelt steps": refusing(100, (size) =>
    playbookOf(chain(size).map((step) => ({ ...step, next: `${step.step}x` }))),
  ),
  "loop items": running(50, (size) => [
    { step: "start", loop: { in: `{{ ${size} }}`, iterator: "n" }, tool: noop("{{ n }}") },
  ]),
  "loop items, with all of them as the step's input": running(
    1_000,
    () => [
      {
        step: "start",
        input: { rows: "{{ workload.rows }}" },
        loop: { in: "{{ workload.rows }}", iterator: "row", spec: { mode: "parallel", max_in_flight: 64 } },
        tool: noop("{{ row.id }}"),
      },
    ],
    (size) => ({ rows: times(size, (id) => ({ id, text: "x" })) }),
  ),
  "tasks of a pipeline, with distinct keys": running(500, (size) => pipeline(size, withKey)),
  "parallel steps before a join": running(500, (size) => fan(size, () => ({ tool: noop(1) }))),
  "parallel branches of two steps, with arcs not taken": running(200, (size) => [
    ...fan(size, (n) => ({
      tool: noop(1),
      next: { arcs: [{ step: `no${n}`, when: "{{ false }}" }, { step: `yes${n}` }] },
    })),
    ...times(size, (n) => ["yes", "no"].map((name) => ({ step: name + n, tool: noop(2), next: "end" }))).flat(),
  ]),
  "steps that time out together": running(300, (size) =>
    fan(size, () => ({
      spec: { timeout: 0.05 },
      tool: { ...noop(1), eval: [{ expr: "true", do: "retry", attempts: 2, delay: 3_600 }] },
      next: { arcs: [{ step: "end", when: "{{ error.code == 'STEP_TIMEOUT' }}" }] },
    })),
  ),
  "entries of a playbook, and tasks that read them": {
    usual: 200,
    async prepare(size, { open, run }) {
      const [keyward, workflow] = [
        await open(),
        pipeline(size, (n) => noop(`{{ keychain.entry${n}.token | length }}`)),
      ];
      return () => run(keyward, workflow, {}, entries(size));
    },
  },
  "tasks of a pipeline on Temporal": onTemporal(running(100, (size) => pipeline(size, withKey))),
  "distinct secrets on Temporal": onTemporal(withSecrets(100, (size) => pipeline(size, secretOf))),
  "distinct secrets in a pipeline": withSecrets(300, (size) => pipeline(size, secretOf)),
  "distinct secrets in parallel steps": withSecrets(300, (size) => fan(size, (n) => ({ tool: secretOf(n) }))),
  "rows in a result": running(
    3_000,
    () => [{ step: "start", tool: noop("{{ workload.rows }}") }],
    (size) => ({ rows: times(size, (id) => ({ id, text: "x".repeat(80) })) }),
  ),
  "steps in a status": asking(50, (executions, id) => executions.progress(id, { data: false })),
  "events listed": asking(50, (executions, id, limit) => executions.events(id, { limit })),
  "lines of YAML": reading(500, (size) =>
    withWorkload(`  rows:\n${"    - { id: 1, text: some words }\n".repeat(size)}`),
  ),
  "keys of a mapping": reading(2_000, (size) => withWorkload(times(size, (n) => `  key${n}: ${n}\n`).join(""))),
  "YAML aliases": reading(500, (size) =>
    withWorkload(times(size, (n) => `  a${n}: &a${n} [1]\n  b${n}: *a${n}\n`).join("")),
  ),
  "entries of a configuration": configuring(200, (size) => ({ keychain: entries(size) })),
  "rules of a configuration": configuring(200, (size) => ({
    rules: times(size, (n) => ({ match: `vault:secret/team${n}/**`, region: "eu-west-1", residency: "strict" })),
  })),
  "templated entries and rules, with their warnings": {
    usual: 1_000,
    async prepare(size, { open, configure }) {
      const strict = { region: "eu-west-1", residency: "strict" };
      const keychain = times(size, (n) => ({
        name: `db${n}`,
        provider: "vault",
        ref: `kv/{{ tenant }}/app${n}/db`,
        ...strict,
      }));
      const rules = times(size, (n) => ({ match: `vault:kv/*/app${n}/**`, ...strict }));
      const [keyward, text] = [await open(), JSON.stringify({ keychain, rules })];
      const entries = [{ name: "own", provider: "vault", ref: "kv/acme/app7/db" }];
      return async () => {
        await keyward.reload(configure(text));
        const plan = await keyward.keychain.plan({ name: "own", entries, caller: keyward.operator });
        if (keyward.warnings().length > 0 || plan.rules.length !== 2) throw new Error("The rules did not match.");
      };
    },
  },
  tenants: {
    usual: 10_000,
    async prepare(size, { open, configure }) {
      const [keyward, file] = [await open(), join(scratch(), "tenants.csv")];
      return () => {
        const region = fresh++ % 2 === 0 ? "eu-west-1" : "us-east-1";
        writeFileSync(file, `tenant,region\n${times(size, (n) => `tenant${n},${region}\n`).join("")}`);
        return keyward.reload(configure({ tenants: { file } }));
      };
    },
  },
  "entries, rules and tenants together, each decided": {
    usual: 500,
    async prepare(size, { open, configure }) {
      const [keyward, file] = [await open({ region: "eu-west-1" }), join(scratch(), "tenants.csv")];
      const keychain = times(size, (n) => ({ name: `db${n}`, provider: "vault", ref: `kv/{{ tenant }}/app${n}/db` }));
      const rules = times(size, (n) => ({ match: `vault:kv/{tenant}/app${n}/**`, residency: "strict" }));
      const text = JSON.stringify({ region: "eu-west-1", keychain, rules, tenants: { file } });
      return async () => {
        const region = fresh++ % 2 === 0 ? "eu-west-1" : "us-east-1";
        writeFileSync(file, `tenant,region\n${times(10 * size, (n) => `tenant${n},${region}\n`).join("")}`);
        await keyward.reload(configure(text));
        for (let n = 0; n < size; n++) {
          const request = { name: `db${n}`, workload: { tenant: `tenant${10 * n}` }, caller: keyward.operator };
          const { outcome } = await keyward.keychain.plan(request);
          if (outcome !== (region === "eu-west-1" ? "allowed" : "denied")) throw new Error("A tenant's home is wrong.");
        }
      };
    },
  },
  "strict and plain entries of one secret, each decided": {
    usual: 300,
    async prepare(size, { open, configure }) {
      const keyward = await open({ region: "eu-west-1" });
      const strict = { region: "us-east-1", residency: "strict", destinations: ["db.test:5432"] };
      const entry = (n) => ({ name: `db${n}`, provider: "vault", ref: "kv/app/db#password", ...(n % 2 && strict) });
      const text = JSON.stringify({ region: "eu-west-1", keychain: times(size, entry) });
      return async () => {
        await keyward.reload(configure(text));
        for (let n = 0; n < size; n++) {
          const { outcome } = await keyward.keychain.plan({ name: `db${n}`, caller: keyward.operator });
          if (outcome !== "denied") throw new Error("An entry did not inherit the residency.");
        }
      };
    },
  },
  "clients of a configuration": configuring(200, (size) => ({
    clients: times(size, (n) => ({ name: `client${n}`, token: `token-of-client-${n}`, allow: ["db"] })),
  })),
  "grants of a client": configuring(500, (size) => ({
    clients: [{ name: "worker", token: TOKEN, allow: times(size, (n) => `vault:secret/team${n}/*`) }],
  })),
  "keys of an entry": {
    usual: 500,
    async prepare(size, { open }) {
      const map = keyed(size, (index) => `{{ tenant }}-${index}`);
      const keyward = await open({ keychain: [{ name: "wide", kind: "static", map }] });
      return () => keyward.resolve("wide", { tenant: `tenant${fresh++}` });
    },
  },
  "requests in a batch": {
    usual: 100,
    async prepare(size, { open, closeLater }) {
      const clients = [{ name: "worker", token: TOKEN, allow: ["entry*"] }];
      const service = await startService(
        await open({ listen: 0, limits: { batch: size }, keychain: entries(size), clients }),
      );
      closeLater(service);
      const body = JSON.stringify({ requests: entries(size).map(({ name }) => ({ name })) });
      const request = { method: "POST", headers: { authorization: `Bearer ${TOKEN}` }, body };
      return async () => {
        const { results } = await (await fetch(`${service.url}/v1/resolve/batch`, request)).json();
        if (results.some(({ code }) => code)) throw new Error("A request of the batch was refused.");
      };
    },
  },
  "expressions in a template": {
    usual: 500,
    prepare(size) {
      const source = "{% if row.id %}{{ row.name | upper }}{% endif %}\n".repeat(size);
      // A template that was seen before is not parsed again.
      return () => render(source + fresh++, { row: { id: 1, name: "name" } });
    },
  },
  "SQL statements": {
    usual: 2_000,
    prepare(size) {
      const sql = "INSERT INTO t VALUES ('a;b', $$c;d$$); -- note\n".repeat(size);
      return () => splitStatements(sql);
    },
  },
  "masked secrets": {
    usual: 100,
    prepare(size) {
      const texts = times(size, (index) => `secret-${index * 7_919}-value`);
      return () => new Masker(texts.map((text) => new Secret(text))).found(texts);
    },
  },
};
