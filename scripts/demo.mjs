// Runs real commands on a copy of examples/, printing each. It needs no account and no other server.
import { spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { styleText } from "node:util";
import { freePort } from "./free-port.mjs";

// Inside the package, so that the worker can import `keyward/client`.
mkdirSync(".cache", { recursive: true });
const scratch = mkdtempSync(resolve(".cache/demo-"));
const cwd = join(scratch, "examples");
const [usPort, euPort] = [await freePort(), await freePort()];
const workerToken = randomUUID();
const env = {
  PATH: `${scratch}${delimiter}${process.env.PATH}`,
  HOME: process.env.HOME,
  TERM: process.env.TERM,
  PEER_TOKEN: randomUUID(),
  WORKER_TOKEN: workerToken,
};
// With these, `keyward` too would act as the worker and not as the operator.
const workerEnv = { ...env, KEYWARD_TOKEN: workerToken, KEYWARD_URL: `http://127.0.0.1:${usPort}` };
const servers = [];

try {
  prepare();

  heading("Store a credential in each of two regions, and start their servers");
  run(`echo '{"token": "demo-orders-7f3a91"}' | keyward credential set orders_api --type bearer`);
  run(
    `echo '{"api_key": "demo-billing-c24e08"}' | keyward --config keyward.eu.yaml credential set billing --type api_key`,
  );
  await serve("keyward serve");
  await serve("keyward --config keyward.eu.yaml serve");

  heading("A worker resolves a credential over HTTP");
  run("node worker.mjs orders_api", { env: workerEnv });

  heading("A playbook uses the same credential, and cannot show it by accident");
  if (hasSandbox()) run("keyward run sign-order.yaml");
  else {
    console.log("This machine has no sandbox, so keyward runs code only when told to. The demo's secrets are made up.");
    run("KEYWARD_SANDBOX=off keyward run sign-order.yaml");
  }

  heading("A secret that must stay in Europe is refused, and the refusal is on record");
  run("node worker.mjs eu_patients", { status: 1, env: workerEnv });
  run("keyward audit list --outcome denied");

  heading("Another may cross: Europe seals it to the worker, and both ends record the crossing");
  run("node worker.mjs eu_billing", { env: workerEnv });
  run("keyward audit list --outcome brokered");
  run("keyward --config keyward.eu.yaml audit list --outcome brokered");

  heading("An auditor checks that the log is whole");
  run("keyward audit verify");
} finally {
  for (const { child } of servers) child.kill();
  await Promise.all(servers.map(({ ended }) => ended));
  rmSync(scratch, { recursive: true, force: true });
}

function prepare() {
  symlinkSync(resolve("dist/keyward.cjs"), join(scratch, "keyward"));
  cpSync("examples", cwd, { recursive: true, filter: (path) => !path.includes(".keyward") });
  for (const file of ["keyward.yaml", "keyward.eu.yaml"].map((name) => join(cwd, name))) {
    writeFileSync(
      file,
      readFileSync(file, "utf8").replace(/:(8082|8083)/g, (_, port) => `:${port === "8082" ? usPort : euPort}`),
    );
  }
}

function hasSandbox() {
  const { stdout } = spawnSync("keyward", ["doctor", "--json"], { cwd, env, encoding: "utf8" });
  return JSON.parse(stdout).some(({ subject, status }) => subject === "sandbox" && status === "ok");
}

function heading(text) {
  console.log(`\n${styleText("bold", `# ${text}`)}`);
}

function run(command, { status = 0, ...options } = {}) {
  console.log(styleText("cyan", `$ ${command}`));
  const ended = spawnSync(command, { cwd, env, ...options, shell: true, stdio: ["ignore", "inherit", "inherit"] });
  if (ended.status !== status) throw new Error(`The command ended with status ${ended.status}, not ${status}.`);
}

function serve(command) {
  console.log(styleText("cyan", `$ ${command} &`));
  const child = spawn(`exec ${command}`, { cwd, env, shell: true, stdio: ["ignore", "inherit", "pipe"] });
  const ended = once(child, "close");
  servers.push({ child, ended });
  return new Promise((ready, fail) => {
    let log = "";
    child.stderr.on("data", function watch(chunk) {
      const line = /^.*listening on.*\n/m.exec((log += chunk))?.[0];
      if (!line) return;
      child.stderr.off("data", watch);
      process.stdout.write(line, ready);
    });
    ended.then(() => fail(new Error(`The server did not start:\n${log}`)));
  });
}
