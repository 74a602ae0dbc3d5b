import { execFileSync, spawn } from "node:child_process";
import { createPrivateKey } from "node:crypto";
import {
  chownSync,
  closeSync,
  cpSync,
  openSync,
  readFileSync,
  readSync,
  realpathSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { processesUnder } from "../../../src/engine/sandbox/usage.js";
import { startHttp } from "../../support/http.js";
import { startPostgres } from "../../support/postgres.js";
import { scratch } from "../../support/scratch.js";
import { makeCertificate, testCertificate } from "../../support/tls.js";
import { filesUnder } from "../tools/harness.js";
import { playbookOf, startSandboxed } from "./support.js";

const NOBODY = 65534;
const TOKEN = "real-token-4417-abcdef";
const PASSWORD = "real pass'wörd-9931";
const WHO = "SELECT current_user, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

let postgres: Awaited<ReturnType<typeof startPostgres>>;

beforeAll(async () => {
  postgres = await startPostgres();
  const [{ data_directory: data }] = await postgres.query("SHOW data_directory");
  const { uid, gid } = statSync(data);
  const rules = [
    "hostssl all app all scram-sha-256",
    "host all old all md5",
    "host all plain all password",
    "host all postgres all scram-sha-256",
  ];
  const files = {
    "server.crt": testCertificate().cert,
    "server.key": testCertificate().key,
    "pg_hba.conf": rules.join("\n"),
  };
  const login = `LOGIN PASSWORD $$${PASSWORD}$$`;
  await postgres.query(
    `CREATE ROLE app ${login}; CREATE ROLE plain ${login}; SET password_encryption = md5; CREATE ROLE old ${login}`,
  );
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(data, name), content, { mode: 0o600 });
    chownSync(join(data, name), uid, gid);
  }
  await postgres.query("ALTER SYSTEM SET ssl = on");
  await postgres.restart();
});
afterAll(() => postgres.stop());

function databaseEntry(name: string, more: object) {
  const { port } = postgres.login;
  const map = { host: "localhost", port, user: "app", password: PASSWORD, database: "postgres", ...more };
  return { name, kind: "static", type: "postgres", map, destinations: [`localhost:${port}`] };
}

/** All the memory that a process has written to, which includes its arguments and environment. */
function memoryOf(pid: number) {
  const memory = openSync(`/proc/${pid}/mem`, "r");
  const regions = [...readFileSync(`/proc/${pid}/maps`, "utf8").matchAll(/^(\w+)-(\w+) rw/gm)].map(([, from, to]) => {
    const bytes = Buffer.alloc(Number(BigInt(`0x${to}`) - BigInt(`0x${from}`)));
    readSync(memory, bytes, 0, bytes.length, BigInt(`0x${from}`));
    return bytes;
  });
  closeSync(memory);
  return Buffer.concat(regions);
}

/** Runs the built command as that user, who may be unable to read the checkout. */
function startAs(user: string, home: string, args: string[]) {
  const env = { PATH: process.env.PATH, HOME: home, NODE_EXTRA_CA_CERTS: join(home, "trusted.pem") };
  const isRoot = process.getuid?.() === 0;
  let command = [
    ...(user === "root" && !isRoot ? ["unshare", "--map-root-user"] : []),
    process.execPath,
    realpathSync("dist/keyward.cjs"),
  ];
  if (user !== "root" && isRoot) {
    const copy = scratch({ "node_modules/.keep": "", "package.json": readFileSync("package.json") });
    cpSync("dist", join(copy, "dist"), { recursive: true });
    execFileSync("chown", ["-R", `${NOBODY}`, copy, home]);
    const script = `mount --bind "$0" ${copy}/node_modules && exec setpriv --reuid ${NOBODY} --regid ${NOBODY} --clear-groups "$@"`;
    command = [
      "unshare",
      "--mount",
      "sh",
      "-c",
      script,
      realpathSync("node_modules"),
      process.execPath,
      join(copy, "dist/keyward.cjs"),
    ];
  }
  const child = spawn(command[0]!, [...command.slice(1), ...args], {
    cwd: home,
    env,
    stdio: ["ignore", "pipe", "pipe"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  return child;
}

test.each(["root", "an ordinary user"])(
  "as %s, curl, Python and psql use a secret that they never hold",
  async (user) => {
    const secrets = [TOKEN, PASSWORD, btoa(`me:${TOKEN}`)];
    const found: Record<string, object> = {};
    // Each client stops at /search once it has used its credential, and has read the server's echo of it.
    await using api = await startHttp(({ url, headers }) => {
      if (!url.startsWith("/search/")) return { echo: headers.authorization };
      const client = url.slice("/search/".length);
      const name = (pid: number) => readFileSync(`/proc/${pid}/comm`, "utf8");
      const isOpen = (pid: number) =>
        process.getuid?.() === 0 || statSync(`/proc/${pid}/mem`).uid === process.getuid?.();
      const code = processesUnder([child.pid!]).filter(({ pid }) => name(pid).startsWith(client) && isOpen(pid));
      const memory = Buffer.concat(code.map(({ pid }) => memoryOf(pid)));
      const files = Buffer.from(filesUnder(join(home, "data/work")).join(), "latin1");
      const holds = (bytes: Buffer) => ({
        secrets: secrets.filter((secret) => bytes.includes(secret)),
        placeholder: /keyward[0-9a-f]{32}/.test(bytes.toString("latin1")),
      });
      found[client] = { memory: holds(memory), files: holds(files) };
      return "";
    }, testCertificate());
    const url = `https://localhost:${api.port}`;

    const python = `import ctypes, urllib.request
ctypes.CDLL(None).prctl(4, 1)  # Lets the test read this process's memory.
get = lambda path: urllib.request.urlopen(urllib.request.Request("${url}" + path, headers={"Authorization": "Bearer " + token})).read()
open(os.environ["HOME"] + "/python", "wb").write(reply := get("/"))
get("/search/python")
result = json.loads(reply)["echo"] == "Bearer " + token`;
    const home = scratch({
      "trusted.pem": testCertificate().cert,
      "keyward.yaml": JSON.stringify({
        data: "data",
        engine: { sandbox: "required", python: "/usr/bin/python3" },
        keychain: [
          { name: "api", kind: "static", map: { token: TOKEN }, destinations: [url] },
          databaseEntry("db", { sslmode: "verify-full", channel_binding: "require" }),
        ],
      }),
      "code.yaml": playbookOf([
        {
          kind: "shell",
          auth: "api",
          command: `env >~/env; curl -fsS -u "me:$AUTH_TOKEN" -o ~/curl ${url} ${url}/search/curl`,
        },
        { kind: "python", input: { token: "{{ keychain.api.token }}" }, code: python },
        {
          kind: "shell",
          auth: "db",
          command: `env >~/env; psql -At -c "${WHO}" -c '\\! curl -ks -o /dev/null ${url}/search/psql'`,
        },
      ]),
    });
    const child = startAs(user, home, ["run", "code.yaml", "--json"]);
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr)]);
    expect(stdout, stderr).toContain('"COMPLETED"');

    const { steps } = JSON.parse(stdout);
    expect([steps.step1.data, steps.step2.data.stdout]).toEqual([true, "app|t\n"]);
    const echoed = api.requests.filter((request) => request.url === "/").map(({ headers }) => headers.authorization);
    expect(echoed).toEqual([`Basic ${btoa(`me:${TOKEN}`)}`, `Bearer ${TOKEN}`]);
    const onlyPlaceholders = { secrets: [], placeholder: true };
    const clean = { memory: onlyPlaceholders, files: onlyPlaceholders };
    expect(found).toEqual({ curl: clean, python: clean, psql: clean });
  },
);

describe("PostgreSQL through a placeholder", () => {
  test("keyward logs in as the server asks, with the credential's TLS, and records each call's use once", async () => {
    const { port } = postgres.login;
    const { cert, key } = testCertificate();
    const lockedKey = createPrivateKey(key).export({
      type: "pkcs8",
      format: "pem",
      cipher: "aes-256-cbc",
      passphrase: "key-phrase",
    });
    const keychain = [
      databaseEntry("scram", { ssl_ca: testCertificate().cert }),
      databaseEntry("locked", { ssl_ca: cert, ssl_cert: cert, ssl_key: lockedKey, sslpassword: "key-phrase" }),
      databaseEntry("md5", { user: "old", sslmode: "disable" }),
      databaseEntry("password", { user: "plain" }),
      {
        ...databaseEntry("url", {}),
        map: { dsn: `postgres://app:${encodeURIComponent(PASSWORD)}@localhost:${port}/postgres?sslmode=require` },
      },
    ];
    const { sh, records } = await startSandboxed({ keychain });
    const psql = `psql -At -c "${WHO}"`;
    expect(await sh(`${psql}; PGSSLMODE=disable ${psql}`, { auth: "scram" })).toBe("app|t\napp|t\n");
    expect(await sh(psql, { auth: "locked" })).toBe("app|t\n");
    expect(await sh(psql, { auth: "md5" })).toBe("old|f\n");
    expect(await sh(psql, { auth: "password" })).toBe("plain|t\n");
    expect(await sh(`${psql} "$AUTH_DSN"`, { auth: "url" })).toBe("app|t\n");
    const uses = await records("connection");
    expect(uses.map(({ name, detail }) => [name, detail.destination])).toEqual(
      keychain.map(({ name }) => [name, `postgres://localhost:${port}`]),
    );
  });

  test("code's own password still works, a query can be cancelled, and a wrong server gets no login", async () => {
    const keychain = [databaseEntry("db", {}), databaseEntry("stranger", { ssl_ca: makeCertificate().cert })];
    const { sh, records } = await startSandboxed({ keychain });
    const { user, password } = postgres.login;
    expect(await sh(`PGPASSWORD=${password} psql -U ${user} -At -c "${WHO}"`, { auth: "db" })).toBe("postgres|t\n");
    expect(await sh("PGPASSWORD=wrong psql -c '' 2>&1 || true", { auth: "db" })).toContain(
      "password authentication failed",
    );
    expect((await sh("psql -c ''", { auth: "stranger" })).message).toMatch(/TLS to localhost failed.*nothing was sent/);
    expect((await sh(`PGPASSWORD=${password} psql -U ${user} -c ''`, { auth: "stranger" })).message).toContain(
      "TLS to localhost failed",
    );
    expect(await records("connection")).toEqual([]);

    const isAsleep = `psql -Atc "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"`;
    const cancel = `psql -c 'SELECT pg_sleep(100)' 2>&1 & until [ "$(${isAsleep})" ]; do :; done; kill -INT $!; wait $! || true`;
    expect(await sh(cancel, { auth: "db" })).toContain("canceling statement due to user request");
  });
});
