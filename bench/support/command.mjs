import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const KEYWARD = fileURLToPath(new URL("../../dist/keyward.cjs", import.meta.url));
export const TOKEN = "bench-token";

/** A directory holding `files`, removed when the benchmark ends. */
export function scratch(files = {}) {
  const directory = mkdtempSync(join(tmpdir(), "keyward-bench-"));
  process.on("exit", () => rmSync(directory, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  return directory;
}

export function playbookOf(workflow, keychain) {
  return JSON.stringify({
    apiVersion: "noetl.io/v2",
    kind: "Playbook",
    metadata: { name: "bench" },
    keychain,
    workflow,
  });
}

/** Runs `keyward serve` on a free port. `config` gives one of its clients `TOKEN`. */
export async function serve(config) {
  const cwd = scratch({ "keyward.yaml": JSON.stringify({ listen: 0, ...config }) });
  const child = spawn(process.execPath, [KEYWARD, "serve"], { cwd, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  let reloaded;
  const url = await new Promise((ready, fail) => {
    createInterface(child.stderr).on("line", (line) => {
      const found = /listening on (http[^\s"]+)/.exec(line)?.[1];
      if (found) ready(found);
      else if (/Reloaded the|old configuration stays/.test(line)) reloaded(line);
      else if (!line.includes('"level":"info"')) console.error(line);
    });
    exited.then(() => fail(new Error("keyward did not start.")));
  });
  return {
    url,
    /** A POST when there is a body. */
    async request(path, body) {
      const headers = { authorization: `Bearer ${TOKEN}` };
      const reply = await fetch(url + path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
      if (!reply.ok) throw new Error(await reply.text());
      return reply.json();
    },
    async reload(next) {
      writeFileSync(join(cwd, "keyward.yaml"), JSON.stringify({ listen: 0, ...next }));
      child.kill("SIGHUP");
      const line = await new Promise((resolve) => (reloaded = resolve));
      if (!line.includes("Reloaded")) throw new Error(line);
    },
    megabytes: () => Number(execFileSync("ps", ["-o", "rss=", "-p", String(child.pid)])) / 1024,
    stop: () => child.kill() && exited,
  };
}
