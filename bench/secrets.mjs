// What secrets cost a playbook: the memory for a large one, and the time for many that templates derive.
// Each measurement has a process of its own.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { fileURLToPath } from "node:url";
import { playbookOf, scratch } from "./support/command.mjs";
import { report } from "./support/figures.mjs";

const MEGABYTE = 1_000_000;
const base64 = (length) => randomBytes(length).toString("base64").slice(0, length);

const secrets = {
  "one line": (length) => base64(length),
  "PEM lines": (length) => base64(length).replace(/(.{64})./g, "$1\n"),
  JSON: (length) =>
    JSON.stringify(Object.fromEntries(Array.from({ length: length / 50 }, (_, n) => [`key${n}`, base64(36)]))),
};
const steps = {
  passes: () => ({ tool: { kind: "noop", input: { key: "{{ keychain.s }}" }, result: "done" } }),
  returns: () => ({ tool: { kind: "noop", result: "is {{ keychain.s }}" } }),
  derives: (items) => ({
    loop: { in: `{{ ${items} }}`, iterator: "n" },
    tool: { kind: "noop", result: "{{ (keychain.s ~ n) | reverse }}" },
  }),
};

async function run(step, secret, length, items) {
  const { createKeyward, parseConfig } = await import("../dist/index.js");
  const cwd = scratch({ secret: secrets[secret](Number(length)) });
  const config = { keychain: [{ name: "s", value: { file: "secret" } }] };
  const keyward = await createKeyward(parseConfig(config, { cwd, env: {} }));
  const cpuBefore = process.cpuUsage();
  const started = performance.now();
  const id = await keyward.start({ playbook: { content: playbookOf([{ step: "start", ...steps[step](items) }]) } });
  const { status, error } = await keyward.engine.result(id);
  const ms = performance.now() - started;
  await keyward.close();
  if (status !== "COMPLETED") throw new Error(`The playbook ended as ${status}: ${error?.message}`);
  const { user, system } = process.cpuUsage(cpuBefore);
  return { ms, cpuMs: (user + system) / 1000, megabytes: process.resourceUsage().maxRSS / 1024 };
}

function measure(...args) {
  return JSON.parse(execFileSync(process.execPath, [fileURLToPath(import.meta.url), ...args.map(String)]));
}

function compare() {
  const { megabytes: base } = measure("returns", "one line", 50);
  for (const secret of Object.keys(secrets)) {
    for (const step of ["passes", "returns"]) {
      const { megabytes, ms } = measure(step, secret, MEGABYTE);
      const what = `MB more for a step that ${step} a 1 MB secret of ${secret}`;
      report(what, megabytes - base, { atMost: 50 }, `${ms.toFixed(0)} ms`);
    }
  }
  const [few, many] = [200, 2_000].map((items) => measure("derives", "one line", 50, items).cpuMs);
  const detail = `${many.toFixed(0)} ms of CPU against ${few.toFixed(0)}`;
  report("2,000 items that each derive a text, in loops of 200", many / few, { atMost: 12 }, detail);
}

const args = process.argv.slice(2);
if (args.length === 0) compare();
else console.log(JSON.stringify(await run(...args)));
