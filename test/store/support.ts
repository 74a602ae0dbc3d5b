import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import Sqlite from "better-sqlite3";
import { buildSync } from "esbuild";
import { onTestFinished } from "vitest";
import { Secret } from "../../src/core/secret.js";
import { type StoreOptions, openStore } from "../../src/store/index.js";
import { scratch } from "../support/scratch.js";

export const run = promisify(execFile);

/** A store that is closed when the test ends. */
export async function testStore(options: Partial<StoreOptions> = {}) {
  const directory = options.directory ?? join(scratch(), "data");
  const store = await openStore({ ...options, directory });
  onTestFinished(() => store.close());
  return Object.assign(store, { directory });
}

/** A connection that goes around keyward, as another program's would. */
export function directly(directory: string) {
  const connection = new Sqlite(join(directory, "keyward.db"));
  onTestFinished(() => void connection.close());
  return connection;
}

export function newMasterKey() {
  const key = new Secret(randomBytes(32).toString("base64"));
  return { read: () => key };
}

export const credential = (name: string, text = `{"password":"${name}-canary"}`) => ({
  name,
  type: "postgres",
  data: new Secret(text),
});

let bundled: string | undefined;

/** Starts busy.ts, and resolves once it has reported its first piece of work. */
export async function startBusy(job: string, directory: string, postgres?: Secret) {
  if (!bundled) {
    bundled = resolve(`.cache/busy-${process.env.VITEST_POOL_ID}.mjs`);
    buildSync({
      entryPoints: ["test/store/busy.ts"],
      outfile: bundled,
      bundle: true,
      platform: "node",
      format: "esm",
      packages: "external",
    });
  }
  const child = spawn(process.execPath, [bundled, job, directory, postgres?.revealText() ?? ""]);
  const closed = once(child, "close");
  onTestFinished(() => void child.kill("SIGKILL"));
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (text) => (output += text));
  let errors = "";
  child.stderr.setEncoding("utf8").on("data", (text) => (errors += text));
  await Promise.race([once(child.stdout, "data"), closed]);
  function reported() {
    if (child.exitCode !== null) throw new Error(`The ${job} process ended by itself.\n${errors}`);
    return output.split("\n").slice(0, -1);
  }
  return {
    reported,
    /** Gives all that it had reported as done. */
    async kill() {
      child.kill("SIGKILL");
      await closed;
      return reported();
    },
  };
}
