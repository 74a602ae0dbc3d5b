// Bundles src/ into dist/. Loading a few files instead of hundreds is most of the command's start-up time.
import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, mkdtempSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { build } from "esbuild";

const COMMAND = "dist/programs/command.js";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const sources = readdirSync("src", { recursive: true }).map((file) => `src/${file}`);
const programs = sources.filter((file) => file.endsWith(".program.ts"));
const shared = { bundle: true, platform: "node", format: "esm", target: "node20", logLevel: "warning" };

// Every run of the command loads these, so it carries its own copies. The library shares them with its user.
const loadedAtStart = ["commander", "lru-cache", "yaml", "zod"];
const packages = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies });
const selfContained = {
  ...shared,
  external: packages.filter((name) => !loadedAtStart.includes(name)),
  banner: {
    js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
  },
};

// In CommonJS a single file can still put off each module, and the packages that it needs, until its first use.
const oneFile = {
  ...selfContained,
  format: "cjs",
  define: { "import.meta.url": "__filename" },
  banner: { js: '"use strict";' },
};

// Its second line is a comment to Node and a command to sh. Node resets ignored signals when it starts, so for `exec`
// the shell first lists them: a signal that was ignored on entry cannot be trapped.
const listIgnored = "for s in HUP INT QUIT TERM USR1 USR2; do t=$s; trap t= $s; kill -s $s $$; echo $t; done";
const executable = `#!/bin/sh
":" //; case " $* " in *" exec "*) export KEYWARD_IGNORED_SIGNALS="$(/bin/sh -c '${listIgnored}')";; esac; exec node "$0" "$@"
"use strict";`;

// Only the making of an outline reads templates, and Temporal evaluates a bundle anew for each workflow.
const withoutTemplates = {
  name: "without-templates",
  setup: ({ onResolve }) =>
    onResolve({ filter: /\/template\/index\.js$/ }, () => ({
      path: resolve("src/template/index.ts"),
      sideEffects: false,
    })),
};

rmSync("dist", { recursive: true, force: true });
await Promise.all([
  build({
    ...shared,
    packages: "external",
    entryPoints: { index: "src/index.ts", client: "src/client/index.ts" },
    outdir: "dist",
    splitting: true,
    chunkNames: "library/[name]-[hash]",
  }),
  build({ ...oneFile, banner: { js: executable }, entryPoints: ["src/cli/launch.ts"], outfile: "dist/keyward.cjs" }),
  build({ ...oneFile, entryPoints: ["src/cli/main.ts"], outfile: COMMAND }),
  build({ ...oneFile, entryPoints: ["src/app/engine-thread/worker.ts"], outfile: "dist/programs/engine.cjs" }),
  build({ ...oneFile, entryPoints: ["src/app/config-thread/worker.ts"], outfile: "dist/programs/config.cjs" }),
  build({
    ...selfContained,
    entryPoints: Object.fromEntries(programs.map((file) => [basename(file, ".program.ts"), file])),
    outdir: "dist/programs",
  }),
  // Temporal's sandbox has none of Node. A worker joins this to the SDK that is installed beside it.
  build({
    ...shared,
    platform: "neutral",
    plugins: [withoutTemplates],
    packages: "external",
    entryPoints: {
      workflow: "src/engine/drivers/temporal/workflow/index.ts",
      "workflow-preload": "src/engine/drivers/temporal/workflow/preload.ts",
    },
    outdir: "dist/programs",
  }),
]);
for (const file of sources.filter((file) => file.endsWith(".py"))) cpSync(file, `dist/programs/${basename(file)}`);
chmodSync("dist/keyward.cjs", 0o755);

// The form in which src/cli/launch.ts runs it. esbuild leaves other letters than ASCII in tagged templates and comments.
const command = readFileSync(COMMAND, "utf8")
  .replace(/\bimport\(/g, "importModule(")
  .replace(/[\u0080-\uffff]/g, (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`);
writeFileSync(COMMAND, `(function (require, __filename, importModule) {${command}\n})`);
writeFileSync(`${COMMAND}.cache`, "");
fillCodeCache();

/** A run that fails, as it does where SQLite was not compiled, only leaves less in the cache. */
function fillCodeCache() {
  const cwd = mkdtempSync(join(tmpdir(), "keyward-build-"));
  writeFileSync(
    join(cwd, "keyward.yaml"),
    "region: here\nkeychain:\n  - { name: api, kind: static, map: { token: sample } }\n",
  );
  writeFileSync(
    join(cwd, "sample.yaml"),
    `apiVersion: noetl.io/v2
kind: Playbook
metadata: { name: sample }
workflow:
  - step: start
    tool: { kind: noop, result: "{{ keychain.api.token | length }}" }
`,
  );
  const { stderr } = spawnSync(process.execPath, [resolve("scripts/code-cache.mjs"), "run", "sample.yaml"], {
    cwd,
    env: {},
  });
  rmSync(cwd, { recursive: true });
  if (statSync(`${COMMAND}.cache`).size === 0) throw new Error(`scripts/code-cache.mjs wrote no cache.\n${stderr}`);
}
