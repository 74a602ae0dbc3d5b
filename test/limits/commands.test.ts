import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readOrEmpty } from "../../src/engine/sandbox/usage.js";
import { admin, serve } from "../api/support.js";
import { spawnKeyward } from "../support/command.js";
import { scratch } from "../support/scratch.js";

const SOON = { timeout: 40_000, interval: 20 };

/** In keyward, a timer of exactly `ms` is due once the test makes the file `due`. */
const clockFor = (ms: number) => `
const { existsSync, rmSync } = require("node:fs");
const real = setTimeout;
globalThis.setTimeout = (run, asked, ...rest) => {
  if (asked !== ${ms}) return real(run, asked, ...rest);
  const timer = setInterval(() => existsSync("due") && (rmSync("due"), clearInterval(timer), run()), 10);
  return timer;
};`;

/** It notes SIGTERM, and goes on until the file `done` exists or its directory is gone. */
const APP = `trap 'echo term >> log' TERM; echo $$ >> pids
while [ -e pids ] && [ ! -e done ]; do sleep 0.02; done; rm -f done; echo done >> log`;

async function start(ms: number, args: string[]) {
  const api = await serve({ clients: [admin] });
  const cwd = scratch({ "clock.cjs": clockFor(ms), "app.sh": APP, "db.j2": "{{ keychain.db.password }}" });
  const env = { KEYWARD_URL: api.url, KEYWARD_TOKEN: "admin", NODE_OPTIONS: `--require ${join(cwd, "clock.cjs")}` };
  const lines = (name: string) =>
    existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), "utf8").split("\n").slice(0, -1) : [];
  const running = () => lines("pids").map((pid) => /^State:\s+[^Z\s]/m.test(readOrEmpty(`/proc/${pid}/status`)));
  const touch = (name: string) => writeFileSync(join(cwd, name), "");
  onTestFinished(() => touch("done"));
  return {
    ...spawnKeyward([args[0], "--interval", "1h", ...args.slice(1)], { cwd, env }),
    touch,
    /** Waits for which of the starts of `app.sh` still run, and for what they have noted. */
    shows: (starts: boolean[], log: string[]) =>
      expect.poll(() => [running(), lines("log")], SOON).toEqual([starts, log]),
    rotate: (password: string) =>
      api.call("admin", "POST /api/credentials", { name: "db", type: "postgres", data: { password } }),
  };
}

test("an --on-change command is killed after 60 s with what it started, and its next try ends in time", async () => {
  const agent = await start(60_000, ["agent", "--template", "db.j2:db", "--on-change", "sh app.sh; true"]);
  await agent.shows([true], []);
  agent.touch("due");
  await agent.shows([false, true], []);
  await agent.printed(/--on-change command was killed after 60 s/);
  agent.touch("done");
  await agent.printed(/Up to date again/);
  await agent.shows([false, false], ["done"]);
});

test.each([
  ["a command", ["sh", "app.sh"]],
  ["what a wrapper started", ["sh", "-c", "sh app.sh; true"]],
])("at a restart, %s has 10 s to stop, and is then killed", async (_, words) => {
  const exec = await start(10_000, ["exec", "--env", "P=db.password", "--restart-on-change", "--", ...words]);
  await exec.shows([true], []);
  await exec.rotate("second-password");
  await exec.shows([true], ["term"]);
  exec.touch("done");
  await exec.shows([false, true], ["term", "done"]);
  await exec.rotate("third-password");
  await exec.shows([false, true], ["term", "done", "term"]);
  exec.touch("due");
  await exec.shows([false, false, true], ["term", "done", "term"]);
});
