// Starts the bundled command from V8's code cache, which saves about half of its start-up.
// The build writes that cache. Another version of Node rejects it, as it does an empty one, and compiles as usual.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Script } from "node:vm";

type Bundle = (require: NodeJS.Require, filename: string, importModule: (name: string) => Promise<unknown>) => void;

// A SIGHUP that comes while the command loads is handled once it has begun. `serve` and `worker` listen by then.
function endUnlessHandled(): void {
  if (process.listenerCount("SIGHUP") === 0) process.kill(process.pid, "SIGHUP");
}
process.once("SIGHUP", endUnlessHandled);
setImmediate(() => process.off("SIGHUP", endUnlessHandled));

const load = createRequire(import.meta.url);
const filename = load.resolve("#programs/command.js");

// The build leaves only ASCII in it, which needs no decoding.
export const script = new Script(readFileSync(filename, "latin1"), {
  filename,
  cachedData: readFileSync(`${filename}.cache`),
});
// A script from the cache cannot `import()` by itself.
(script.runInThisContext() as Bundle)(load, filename, (name) => import(name));
