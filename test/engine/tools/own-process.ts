import { execFileSync, spawn } from "node:child_process";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { buildSync } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { scratch } from "../../support/scratch.js";
import { sleeper } from "./processes.js";

const NOBODY = 65534;
const isRoot = process.getuid?.() === 0;

export type User = "root" | "an ordinary user";

/** Runs the tools in a process of their own, from a copy that any user can read. `home` is given to that user. */
export function startOwnProcess(scenario: object, home: string, user?: User, env: Record<string, string> = {}) {
  const copy = scratch({
    "package.json": JSON.stringify({ type: "module", imports: { "#programs/*": "./programs/*" } }),
  });
  const program = join(copy, "keyward.js");
  cpSync("dist/programs", join(copy, "programs"), { recursive: true });
  const { dependencies, peerDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  buildSync({
    ...{ bundle: true, splitting: true, platform: "node", format: "esm", outdir: copy },
    entryPoints: { keyward: join(import.meta.dirname, "own-process.program.ts") },
    external: Object.keys({ ...dependencies, ...peerDependencies }).filter(
      (name) => !["zod", "yaml", "lru-cache"].includes(name),
    ),
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
  });

  const asNobody = isRoot && user === "an ordinary user";
  if (asNobody) execFileSync("chown", ["-R", `${NOBODY}`, copy, home]);
  const [command, ...args] = [
    ...(!isRoot && user === "root" ? ["unshare", "--map-root-user"] : []),
    process.execPath,
    program,
  ];
  const variables = { PATH: process.env.PATH, HOME: home, TMPDIR: copy, ...env };
  const child = spawn(command!, args, {
    cwd: home,
    env: { ...variables, SCENARIO: JSON.stringify({ hidden: [], workRoot: join(home, "work"), ...scenario }) },
    stdio: ["ignore", "pipe", "inherit"],
    ...(asNobody && { uid: NOBODY, gid: NOBODY }),
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, outcomes: async (): Promise<any[]> => JSON.parse(await text(child.stdout)) };
}

export function childrenDieWithKeyward(sandbox: "off" | "required") {
  test("children die with keyward, even when it is killed", async () => {
    const [ofShell, ofPython] = [sleeper(), sleeper()];
    const steps = [
      {
        kind: "shell",
        fields: { command: `trap '' TERM HUP; echo started; ${ofShell.command} & wait` },
        keepsRunning: true,
      },
      { kind: "python", fields: { code: `os.system("${ofPython.command}")` } },
    ];
    const { child } = startOwnProcess({ settings: { sandbox }, steps }, scratch());
    const running = () => [ofShell.isRunning(), ofPython.isRunning()];
    await expect.poll(running, { timeout: 30_000 }).toEqual([true, true]);
    child.kill("SIGKILL");
    await expect.poll(running, { timeout: 30_000 }).toEqual([false, false]);
  });
}
