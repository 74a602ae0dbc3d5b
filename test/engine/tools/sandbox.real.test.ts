import { existsSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scratch } from "../../support/scratch.js";
import { type Bench, credential, startTools } from "./harness.js";
import { type User, childrenDieWithKeyward, startOwnProcess } from "./own-process.js";
import { sleeper } from "./processes.js";

const FILES = {
  ".keyward/master.key": "found-master-key",
  "conf/keyward.yaml": "found-configuration",
  ".aws/credentials": "found-cloud-login",
  "notes.txt": "found-notes",
};

/** Reads the given files, and the environment of keyward and all below it, or else of all that the sandbox shows. */
const search = (paths: string[]) => `import glob, re
def read(path):
    try:
        return open(path, errors="replace").read()
    except OSError:
        return ""
def lineage(pid):
    parent = read(f"/proc/{pid}/stat").rpartition(")")[2].split()[1:2]
    return [pid] + (lineage(int(parent[0])) if parent and parent != ["0"] and pid != keyward else [])
top = lineage(os.getpid())[-1]
pids = [name for name in os.listdir("/proc") if name.isdigit() and top in lineage(int(name))]
paths = [found for path in ${JSON.stringify(paths)} for found in glob.glob(path)] + [f"/proc/{pid}/environ" for pid in pids]
os.system("umount .keyward .aws conf/keyward.yaml 2>/dev/null" if top != keyward else ":")
result = sorted(set(re.findall("found-[a-z-]+", " ".join(map(read, paths)))))`;

function sandboxed({ settings, ...bench }: Bench = {}) {
  const tools = startTools({ ...bench, settings: { sandbox: "required", ...settings } });
  return { ...tools, sh: async (command: string) => (await tools.run("shell", { command })).data?.stdout };
}

describe.each<User>(["root", "an ordinary user"])("as %s", (user) => {
  async function found(sandbox: string, mode: "run" | "serve") {
    const home = scratch(FILES);
    const neighbour = {
      command: 'echo "$FILED" > secret; echo started; exec sleep 200',
      env: { FILED: "found-neighbour" },
    };
    const paths = [...Object.keys(FILES), "work/*/work/secret"].map((path) => join(home, path));
    const scenario = {
      settings: { sandbox, python: "/usr/bin/python3" },
      hidden: [join(home, ".keyward"), join(home, "conf/keyward.yaml")],
      host: mode === "run" ? { directory: home } : {},
      steps: [
        {
          kind: "shell",
          executionId: "2",
          fields: { ...neighbour, cwd: join(home, "work/2/work") },
          keepsRunning: true,
        },
        { kind: "python", fields: { code: search(paths) } },
        { kind: "shell", fields: { command: `cat ${paths.join(" ")} | grep -o 'found-[a-z]*' | wc -l` } },
      ],
    };
    const [, python, shell] = await startOwnProcess(scenario, home, user, {
      OTHER_TOKEN: "found-environment",
    }).outcomes();
    return { python: python.error ?? python.data, files: Number(shell.data.stdout) };
  }

  test("without the sandbox a step finds everything", async () => {
    const all = ["cloud-login", "configuration", "environment", "master-key", "neighbour", "notes"];
    expect(await found("off", "serve")).toMatchObject({ python: all.map((name) => `found-${name}`) });
  });

  test("under serve a step finds no key, variable, login or neighbour's secret", async () => {
    expect(await found("required", "serve")).toEqual({ python: [], files: 0 });
  });

  test("under run it finds only the ordinary files of the current directory", async () => {
    expect(await found("required", "run")).toEqual({ python: ["found-notes"], files: 1 });
  });
});

describe("the sandbox", () => {
  test("DuckDB and script files see no more than code does", async () => {
    const directory = scratch({ "key.py": "result = 'key'", "open.py": "result = 'open'" });
    symlinkSync("key.py", join(directory, "link.py"));
    const { run } = sandboxed({ hidden: [join(directory, "key.py")], host: { directory } });
    const script = async (uri: string) => (await run("python", { script: { uri } })).data;
    expect([await script("open.py"), await script("key.py"), await script("link.py")]).toEqual(["open", null, null]);
    const read = async (file: string) =>
      (await run("duckdb", { query: `SELECT content FROM read_text('${file}')` })).data?.rows[0]?.content;
    expect(await read("open.py")).toBe("result = 'open'");
    expect(await read("key.py")).toBeFalsy();
  });

  test("under serve a token file stays hidden after it is replaced, in a path that the operator offers", async () => {
    const offered = scratch({ "tokens/peer": "old", "tool/data": "data" });
    const { run } = sandboxed({ hidden: [join(offered, "tokens/peer")], settings: { sandbox_paths: [offered] } });
    const code = `import glob\nresult = [open(path).read() for path in glob.glob("${offered}/*/*")]`;
    expect((await run("python", { code })).data).toEqual(["data"]);
    writeFileSync(join(offered, "tokens/next"), "new");
    renameSync(join(offered, "tokens/next"), join(offered, "tokens/peer"));
    expect((await run("python", { code })).data).toEqual(["data"]);
    expect((await run("shell", { command: `touch ${offered}/new` })).status).toBe("error");
  });

  test("a step cannot move or change a covered file for the next step's sake", async () => {
    const directory = scratch({ "a/b/key": "the key" });
    const { sh } = sandboxed({ hidden: [join(directory, "a/b/key")], host: { directory } });
    await sh("mv a moved; mv a/b a/moved; ln a/b/key linked; echo changed > a/b/key; echo written > a/out");
    expect(await sh("cat */*/key linked a/out")).toBe("written\n");
    expect(readFileSync(join(directory, "a/b/key"), "utf8")).toBe("the key");
  });

  test("a step gains nothing by removing or planting a link", async () => {
    const outside = scratch({ file: "outside" });
    const directory = scratch({ "real.key": "the key", "offered/file": "offered" });
    symlinkSync("real.key", join(directory, "key"));
    const { sh } = sandboxed({ hidden: [join(directory, "key")], host: { directory, expose: ["offered"] } });
    await sh(`rm -r key offered; ln -s ${outside} offered`);
    expect(await sh("cat real.key offered/file; readlink offered")).toBe(`${outside}\n`);
  });

  test("an exposed login shows, and keyward's own files cannot be exposed", async () => {
    const home = scratch({ ".kube/config": "kube ", ".aws/credentials": "aws ", "data/key": "key" });
    const bench = { env: { PATH: process.env.PATH, HOME: home }, hidden: [join(home, "data")] };
    const { sh } = sandboxed({ ...bench, host: { directory: home, expose: [".kube"] } });
    expect(await sh("cat .kube/config .aws/credentials data/key")).toBe("kube ");
    const greedy = sandboxed({ ...bench, host: { directory: home, expose: ["data/key"] } });
    expect((await greedy.run("shell", { command: "true" })).error.code).toBe("forbidden");
  });

  test("the token and key files that a login names are hidden too", async () => {
    const users = [{ name: "a", user: { tokenFile: "../kube.token", "client-key": "../keys/kube.key" } }];
    const home = scratch({
      "kube.token": "a",
      "keys/kube.key": "b",
      "aws.token": "c",
      "google.token": "d",
      "configured.token": "e",
      notes: "notes",
      ".kube/config": JSON.stringify({ users }),
    });
    writeFileSync(join(home, "aws.ini"), `[profile ci]\nweb_identity_token_file = ${home}/aws.token\n`);
    writeFileSync(join(home, "google.json"), JSON.stringify({ credential_source: { file: `${home}/google.token` } }));
    const logins = { AWS_CONFIG_FILE: "~/aws.ini", GOOGLE_APPLICATION_CREDENTIALS: `${home}/google.json` };
    const configured = join(home, "configured.json");
    writeFileSync(configured, JSON.stringify({ credential_source: { file: `${home}/configured.token` } }));
    const bench = { env: { PATH: process.env.PATH, HOME: home, ...logins }, hidden: [configured] };
    const command = "cat *.token keys/* aws.ini notes || true";
    expect(await sandboxed({ ...bench, host: { directory: home } }).sh(command)).toBe("notes");
    expect(await sandboxed({ ...bench, host: { directory: home, expose: ["keys"] } }).sh(command)).toBe("bnotes");

    const reloaded = sandboxed({ ...bench, hidden: [], host: { directory: home } });
    await reloaded.toolbox.sandboxStatus();
    reloaded.toolbox.hide([configured]);
    expect(await reloaded.sh(command)).toBe("notes");
  });

  test("a project's `.env` files show only when they are exposed", async () => {
    const directory = scratch({ ".env": "a", ".env.local": "b", ".envrc": "c", ".env.example": "d", "p/.env": "e" });
    const host = { directory, playbookDirectory: join(directory, "p") };
    const command = "cat .env .env.local .envrc .env.example p/.env || true";
    expect(await sandboxed({ host }).sh(command)).toBe("d");
    expect(await sandboxed({ host: { ...host, expose: [".env"] } }).sh(command)).toBe("ad");
  });

  test("an execution's steps share /tmp and a work directory, which no other execution has", async () => {
    const first = sandboxed();
    const name = `/tmp/${sleeper().command.replace(" ", "-")}`;
    await first.sh(`printf tmp > ${name}; printf work > note`);
    expect((await first.run("python", { code: `result = open("${name}").read() + open("note").read()` })).data).toBe(
      "tmpwork",
    );
    expect(
      await sandboxed({ workRoot: first.workRoot, executionId: "2" }).sh(`cat ${name} note ../../1/work/note`),
    ).toBe("");
    expect(existsSync(name)).toBe(false);
  });

  test("a step cannot read the credential of a concurrent step in its own execution", async () => {
    const { run, sh } = sandboxed();
    const credentials = { auth: credential(undefined, "found-sibling") };
    const controller = new AbortController();
    const held = { credentials, signal: controller.signal };
    const siblings = [
      run("shell", { command: "touch shell; sleep 200" }, held),
      run("python", { code: "import time\nopen('python', 'w').write(str(os.getpid()))\ntime.sleep(200)" }, held),
    ];
    await expect.poll(() => sh("[ -s python ] && ls"), { timeout: 30_000 }).toBe("python\nshell\n");
    expect((await run("python", { code: search([]) }, { input: { keyward: -1 } })).data).toEqual([]);
    const memory = await run("python", { code: "open(f'/proc/{open(\"python\").read()}/mem', 'rb')" });
    expect(memory.error?.code).toBe("PY_PermissionError");
    controller.abort();
    await Promise.allSettled(siblings);
  });

  test("a process that leaves its group still ends with the step, and the system is read-only", async () => {
    const { command, isRunning } = sleeper();
    const { sh } = sandboxed();
    expect(await sh(`setsid ${command} & [ -w /usr/bin ] || [ -e /etc/shadow ] || echo confined`)).toBe("confined\n");
    await expect.poll(isRunning, { timeout: 30_000 }).toBe(false);
  });

  childrenDieWithKeyward("required");
});
