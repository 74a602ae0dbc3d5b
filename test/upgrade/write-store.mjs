// Has a release write the stores that the upgrade tests open.
//   node test/upgrade/write-store.mjs RELEASE/dist/keyward.cjs OUT [POSTGRES_URL]
// With a URL, which must name an empty database, it writes a pg_dump in place of the SQLite file.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";

const [release, outName, postgres] = process.argv.slice(2);
const out = resolve(outName);
const read = (name) => readFileSync(new URL(name, import.meta.url), "utf8");
const { key, ...secrets } = JSON.parse(read("secrets.json"));

const cwd = mkdtempSync(join(tmpdir(), "keyward-release-"));
writeFileSync(
  join(cwd, "keyward.yaml"),
  read("keyward.yaml") + (postgres ? "store: { postgres: { env: STORE } }" : ""),
);
// The store must name no real host, and its leases must have run out on any machine that reads it.
writeFileSync(
  join(cwd, "elsewhere.cjs"),
  `require("node:os").hostname = () => "release-host";
  const behind = ${Date.now() - Date.parse("2024-01-15T09:00:00Z")}, Real = Date;
  globalThis.Date = class extends Real {
    constructor(...given) { super(...(given.length > 0 ? given : [Real.now() - behind])); }
    static now() { return Real.now() - behind; }
  };`,
);

const seen = [];
const ledger = createServer(async (request, response) => {
  const first = !seen.includes(request.url);
  seen.push(request.url);
  if (request.url === "/stopped/3" || (request.url === "/killed/3" && !first)) return;
  if (request.url === "/killed/1" && first) response.statusCode = 500;
  const reply = request.url === "/login" ? { session: (await json(request)).key } : { n: Number(request.url.at(-1)) };
  response.setHeader("content-type", "application/json").end(JSON.stringify(reply));
});
await once(ledger.listen(0, "127.0.0.1"), "listening");

const env = {
  ...secrets,
  STORE: postgres,
  LEDGER_URL: `http://127.0.0.1:${ledger.address().port}`,
  KEYWARD_LISTEN: "127.0.0.1:0",
};
const argv = (...args) => ["--require", "./elsewhere.cjs", resolve(release), ...args];
const keyward = (args, input) => execFileSync(process.execPath, argv(...args), { cwd, env, input, encoding: "utf8" });

async function until(holds) {
  while (!(await holds())) await sleep(50);
}

async function serve() {
  const child = spawn(process.execPath, argv("serve"), { cwd, env });
  let printed = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (printed += chunk));
  await until(() => /listening on/.test(printed));
  const url = /listening on ([^\s"]+)/.exec(printed)[1];
  const headers = { authorization: `Bearer ${secrets.ETL_TOKEN}`, "content-type": "application/json" };
  const call = (path, body) =>
    fetch(url + path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) }).then((r) => r.json());
  const execute = async (batch) =>
    (await call("/api/execute", { path: "post-items", payload: { batch } })).execution_id;
  const stop = (signal) => child.kill(signal) && once(child, "close");
  return { call, execute, stop };
}

const times = (url) => seen.filter((other) => other === url).length;
keyward(["credential", "set", "ledger", "--type", "api_key"], JSON.stringify({ key }));

const first = await serve();
await first.call("/api/catalog/register", { content: read("post-items.yaml") });
await first.call("/v1/resolve", { name: "not-granted" });
const finished = await first.execute("finished");
await until(async () => (await first.call("/api/executions"))[0].status === "COMPLETED");
const stopped = await first.execute("stopped");
await until(() => times("/stopped/3") === 1);
await first.stop("SIGTERM");

// `stopped` now has a stored state, and `killed` will have only the events of its journal.
const second = await serve();
const killed = await second.execute("killed");
await until(() => times("/killed/3") === 2 && times("/stopped/3") === 2);
await second.stop("SIGKILL");
ledger.closeAllConnections();
ledger.close();

mkdirSync(out, { recursive: true });
keyward(["audit", "export", "--out", join(out, "export")]);
const records = keyward(["audit", "list", "--json"]).trim().split("\n").length;
writeFileSync(join(out, "facts.json"), `${JSON.stringify({ finished, stopped, killed, records }, null, 2)}\n`);
if (postgres) {
  const dump = execFileSync("pg_dump", ["--inserts", "--no-owner", "--no-privileges", postgres], { encoding: "utf8" });
  writeFileSync(join(out, "postgres.sql.gz"), gzipSync(dump.replace(/^(--|\\).*\n|^\n/gm, "")));
} else {
  writeFileSync(join(out, "keyward.db.gz"), gzipSync(readFileSync(join(cwd, "data/keyward.db"))));
}
rmSync(cwd, { recursive: true });
