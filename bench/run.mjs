// Runs the named benchmarks one after another, or with no names the quick ones. It fails if any target is missed.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const QUICK = [
  "resolve",
  "cold-map",
  "engine",
  "python-step",
  "relay",
  "start-up",
  "masker",
  "secrets",
  "stall",
  "scaling",
];
const LONG = ["replies", "transfer", "temporal", "audit", "findings", "soak"];

const asked = process.argv.slice(2).flatMap((name) => (name === "all" ? [...QUICK, ...LONG] : name));
const unknown = asked.find((name) => !QUICK.includes(name) && !LONG.includes(name));
if (unknown) {
  console.error(`There is no benchmark \`${unknown}\`. Name some of ${[...QUICK, ...LONG].join(", ")}, or all.`);
  process.exit(2);
}

for (const name of asked.length > 0 ? asked : QUICK) {
  console.log(`\n# ${name}`);
  const file = fileURLToPath(new URL(`${name}.mjs`, import.meta.url));
  if (spawnSync(process.execPath, [file], { stdio: "inherit" }).status !== 0) process.exitCode = 1;
}
if (asked.length === 0) console.log(`\nThese take minutes each, and run when named: ${LONG.join(", ")}.`);
