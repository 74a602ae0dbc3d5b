import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startFakeAws } from "../support/fakes/aws.js";
import { startFakeAzure } from "../support/fakes/azure.js";
import { startFakeGoogleGrpc } from "../support/fakes/google.js";
import { startFakeKubernetes } from "../support/fakes/kubernetes.js";
import { followPage } from "../support/manual.js";
import { startPostgres } from "../support/postgres.js";
import { SERVERS } from "../support/service.js";
import { startVault } from "../support/vault.js";

const NOT_SOURCE = ["node_modules", "dist", ".cache", ".git", ".keyward"];
const PASSWORD = "installed-pw-7731";

const ltsNode = `${SERVERS}-node-lts/bin/node`;
const root = mkdtempSync(join(tmpdir(), "keyward-package-"));
const repository = join(root, "repository");
const prebuilds = join(root, "prebuilds");
let vault: Awaited<ReturnType<typeof startVault>>;
let postgres: Awaited<ReturnType<typeof startPostgres>>;

/** Runs a program as a user of that Node would, who has none of this npm run's settings. */
async function run(node: string, cwd: string, [program, ...args]: string[]) {
  const own = Object.entries(process.env).filter(
    ([name]) => !/^npm_(?!config_(registry|cafile)$)|^NODE_ENV$/.test(name),
  );
  const env = {
    ...Object.fromEntries(own),
    PATH: pathFor(node, cwd),
    npm_config_better_sqlite3_local_prebuilds: prebuilds,
    // SQLite compiles several times as fast without optimisation.
    CFLAGS: "-O0",
    CXXFLAGS: "-O0",
    ...(node === ltsNode && { npm_config_nodedir: dirname(dirname(node)) }),
  };
  return (await promisify(execFile)(program, args, { cwd, env, maxBuffer: 2 ** 26 })).stdout;
}

/** Offers a project's compiled SQLite to later installs, in place of the binary that a user's install downloads. */
async function offerSqlite(node: string, project: string) {
  const cwd = join(project, "node_modules/better-sqlite3");
  const name = "`better-sqlite3-v${require('./package.json').version}-node-v${process.versions.modules}`";
  const file = `${(await run(node, cwd, [node, "-p", name])).trim()}-${process.platform}-${process.arch}.tar.gz`;
  mkdirSync(prebuilds, { recursive: true });
  await run(node, cwd, ["tar", "-czf", join(prebuilds, file), "build/Release/better_sqlite3.node"]);
}

function pathFor(node: string, project: string) {
  const others = process.env.PATH!.split(delimiter).filter((directory) => !directory.includes("node_modules"));
  return [join(project, "node_modules/.bin"), dirname(node), ...others].join(delimiter);
}

beforeAll(async () => {
  if (!existsSync(ltsNode)) throw new Error("Node's current LTS is not installed. Run .ci/install.");
  // A copy, so that packing does not rebuild `dist` under other tests.
  cpSync(".", repository, { recursive: true, filter: (path) => !NOT_SOURCE.includes(basename(path)) });
  const author = ["-c", "user.name=keyward", "-c", "user.email=keyward@example.com"];
  for (const git of [["init"], ["add", "."], [...author, "commit", "-m", "Copy"]]) {
    await run(process.execPath, repository, ["git", ...git]);
  }
  await offerSqlite(process.execPath, resolve("."));
  [vault, postgres] = await Promise.all([startVault(), startPostgres()]);
  await postgres.query(`CREATE ROLE orders LOGIN PASSWORD '${PASSWORD}'`);
  await vault.put("db", { ...postgres.login, user: "orders", password: PASSWORD });
});

afterAll(async () => {
  await Promise.all([vault?.stop(), postgres?.stop()]);
  rmSync(root, { recursive: true, force: true });
});

async function tarball() {
  symlinkSync(resolve("node_modules"), join(repository, "node_modules"));
  const printed = await run(process.execPath, repository, ["npm", "pack", "--pack-destination", root]);
  return join(root, printed.trim().split("\n").at(-1)!);
}

const playbook = `
apiVersion: noetl.io/v2
kind: Playbook
metadata: { name: report }
workflow:
  - step: start
    tool: { kind: postgres, auth: db, query: "SELECT current_user AS who" }
    next: greet
  - step: greet
    tool:
      kind: python
      input: { who: "{{ start.rows[0].who }}", password: "{{ keychain.db.password }}" }
      code: result = f"{who} logs in with {password}"
`;

const typedWorker = `
import { type Keyward, createKeyward, parseConfig } from "keyward";
import { KeywardClient } from "keyward/client";
export const keyward: Promise<Keyward> = createKeyward(parseConfig({}));
// @ts-expect-error A URL is text.
export const client = new KeywardClient({ url: 1, token: "t" });
`;

describe.each([
  ["npm pack", tarball],
  ["a git URL", async () => `git+file://${repository}`],
])("installed from %s", (name, source) => {
  const project = join(root, name.replaceAll(" ", "-"));

  function directoryWith(files: Record<string, string>) {
    const directory = mkdtempSync(join(project, "use-"));
    for (const [file, text] of Object.entries(files)) writeFileSync(join(directory, file), text);
    return directory;
  }

  beforeAll(async () => {
    mkdirSync(project);
    writeFileSync(join(project, "package.json"), '{"private": true, "type": "module"}');
    await run(process.execPath, project, ["npm", "install", "--prefer-offline", await source()]);
  });

  test("it has its types and schemas, and none of the optional packages", async () => {
    const cwd = directoryWith({ "worker.ts": typedWorker });
    const tsc = [resolve("node_modules/.bin/tsc"), "--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"];
    await run(process.execPath, cwd, [...tsc, "worker.ts"]);
    const title = 'require("keyward/schemas/playbook.schema.json").properties.workflow.type';
    expect(await run(process.execPath, cwd, ["node", "--input-type=commonjs", "-p", title])).toBe("array\n");
    const optional = ["@temporalio", "@duckdb", "@nats-io", "@platformatic"];
    expect(optional.filter((scope) => existsSync(join(project, "node_modules", scope)))).toEqual([]);
  });

  describe.each([
    [`Node ${process.versions.node}`, process.execPath],
    ["the current LTS", ltsNode],
  ])("on %s", (_, node) => {
    const keyward = (cwd: string, ...args: string[]) =>
      run(node, cwd, [join(project, "node_modules/.bin/keyward"), ...args]);

    beforeAll(async () => {
      if (node !== ltsNode) return;
      await run(node, project, ["npm", "rebuild", "better-sqlite3"]);
      await offerSqlite(node, project);
    });

    test("a playbook queries PostgreSQL with Vault's password, and cannot show it", async () => {
      const config = {
        providers: { vault: vault.settings },
        keychain: [{ name: "db", provider: "vault", map: referencesTo("secret/db", Object.keys(postgres.login)) }],
        engine: { sandbox: "required" },
      };
      const cwd = directoryWith({ "keyward.yaml": JSON.stringify(config), "report.yaml": playbook });
      const { steps } = JSON.parse(await keyward(cwd, "run", "report.yaml", "--json"));
      expect(steps.greet.data).toBe("orders logs in with [secret]");
    });

    // An install ignores our lockfile, so it may bring other releases of the SDKs than the rest of the tests meet.
    test("the other four SDKs load and read", async () => {
      await using aws = await startFakeAws();
      await using azure = await startFakeAzure();
      await using gcp = await startFakeGoogleGrpc();
      await using k8s = await startFakeKubernetes();
      for (const cloud of [aws, azure, gcp]) cloud.put("token", PASSWORD);
      k8s.put("token", { value: PASSWORD });
      const fakes = Object.entries({ aws, azure, gcp, k8s });
      const config = {
        providers: Object.fromEntries(fakes.map(([name, fake]) => [name, fake.settings])),
        keychain: fakes.map(([name]) => ({
          name,
          provider: name,
          ref: name === "k8s" ? "default/token/value" : "token",
        })),
      };
      const cwd = directoryWith({ "keyward.yaml": JSON.stringify(config) });
      for (const [name] of fakes) expect(await keyward(cwd, "resolve", name, "--reveal"), name).toContain(PASSWORD);
    });

    test("the README's examples print what it shows", async () => {
      expect(await followPage("README.md", directoryWith({}), pathFor(node, project))).toBeGreaterThan(0);
    });
  });
});

function referencesTo(secret: string, fields: string[]) {
  return Object.fromEntries(fields.map((field) => [field, `${secret}#${field}`]));
}
