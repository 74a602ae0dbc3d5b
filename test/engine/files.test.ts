import { existsSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { PathGlobs } from "../../src/core/path-globs.js";
import { EXECUTION_TABLES, pruneExecutions } from "../../src/store/engine/prune.js";
import { scratch } from "../support/scratch.js";
import { outputOf, pruneAll, shell, tracesOf, withKey } from "./drivers/files-contract.js";
import { operator, testEngine } from "./support.js";

const NOOP = "workflow: [{ step: start, tool: { kind: noop } }]";

const APPEND = `{ kind: shell, command: "echo row >> rows.csv" }`;

test.each([
  ["has its files", APPEND, true, APPEND, { status: "COMPLETED", outputs: [{ size: 8 }] }],
  ["lacks its files", APPEND, false, APPEND, { status: "FAILED", error: { code: "WORK_DIRECTORY_LOST" } }],
  ["lacks its output", APPEND, false, "{ kind: noop }", { status: "FAILED", error: { code: "OUTPUT_NOT_KEPT" } }],
  ["had only a cache", `{ kind: shell, command: "touch .cache" }`, false, APPEND, { status: "COMPLETED" }],
])("an execution resumes where it %s", async (_, before, isKept, after, expected) => {
  const first = await testEngine({ engine: { shutdown_grace: 0 }, env: { HANG: "1" } });
  const flow = `
outputs: [rows.csv]
workflow:
  - { step: start, tool: ${before}, next: pause }
  - { step: pause, tool: { kind: rhai, code: "sleep({{ env.HANG | default(0) }} * 60)" }, next: end }
  - { step: end, tool: ${after} }`;
  const id = await first.start(flow, { host: { passEnv: ["HANG"] } });
  await expect.poll(first.entered, { timeout: 20_000, interval: 5 }).toContain("pause");
  await first.engine.close();
  if (!isKept) rmSync(join(first.directory, "work"), { recursive: true });
  const second = await testEngine({ directory: first.directory });
  expect(await second.engine.result(id)).toMatchObject(expected);
});

describe("outputs", () => {
  test.each([
    ["*.csv", ["a.csv"], ["d/a.csv", ".a.csv", "a.csv.bak"]],
    ["**/*.csv", ["a.csv", "d/e/a.csv"], [".cache/a.csv"]],
    ["out", ["out", "out/a", "out/d/a"], ["outer", "out/.git/a"]],
    ["a/**/b/.x*", ["a/b/.x1", "a/b/b/.x"], ["a/.x", "b/.x"]],
  ])("the glob %s", (glob, yes, no) => {
    const matches = (path: string) =>
      path.split("/").reduce((globs, name) => globs.enter(name), PathGlobs.of([glob])).matched.length > 0;
    expect([...yes, ...no].filter(matches)).toEqual(yes);
  });

  test("a glob that leads outside, or would never match, is refused", async () => {
    const { start, run } = await testEngine();
    expect((await run(`outputs: { total: "{{ start }}" }\n${NOOP}`)).status).toBe("COMPLETED");
    for (const glob of ["../x", "/etc/x", "a\\b", "~/x", "{{ day }}.csv", "*.{csv,json}", "**.csv"])
      await expect(start(shell("true", [glob])), glob).rejects.toMatchObject({ code: "invalid_playbook" });
  });

  test("no link is followed, and no pipe is read", async () => {
    const outside = scratch({ "private.txt": "private" });
    const { run } = await testEngine();
    const command = `ln -s ${outside}/private.txt a.txt; ln -s ${outside} d; mkfifo p.txt; echo ok > ok.txt`;
    expect(await run(shell(command, ["**/*.txt", "d/private.txt"]))).toMatchObject({
      status: "FAILED",
      error: { message: expect.stringMatching(/no link is followed: `a.txt`, `p.txt`\.$/) },
      outputs: [{ name: "ok.txt" }],
    });
  });

  test("a secret in a name or a binary file keeps the file out", async () => {
    const { run } = await testEngine(withKey());
    const result = await run(shell(`printf 'a\\0%s' "$AUTH" > a.bin; echo > "$AUTH.bin"`, ["*.bin"], ", auth: key"));
    expect(result.outputs).toBeUndefined();
    expect(result.warnings?.map(({ message }) => message.replace(/.*: /, ""))).toEqual(["`a.bin`.", "`[secret].bin`."]);
  });

  test("a secret that code wrote before a restart is masked after it, and nothing rests in the clear", async () => {
    const directory = scratch();
    const first = await testEngine({
      ...withKey(),
      directory,
      engine: { shutdown_grace: 0 },
      probe: () => sleep(1_000),
    });
    const id = await first.start(`
outputs: [a.txt]
workflow:
  - { step: start, tool: { kind: shell, auth: key, command: "echo plain-words $AUTH > a.txt" }, next: end }
  - { step: end, tool: { kind: probe }, next: show }
  - { step: show, tool: { kind: shell, command: cat a.txt } }`);
    await first.called(1);
    await first.engine.close();
    const second = await testEngine({ directory });
    expect(await second.engine.result(id)).toMatchObject({
      status: "COMPLETED",
      steps: { show: { data: { stdout: "plain-words [secret]\n" } } },
    });
    expect(String(await outputOf(second, id, "a.txt"))).toBe("plain-words [secret]\n");
    for (const entry of readdirSync(directory, { recursive: true, withFileTypes: true }).filter((each) =>
      each.isFile(),
    ))
      expect(readFileSync(join(entry.parentPath, entry.name), "latin1"), entry.name).not.toMatch(/plain-words|osprey/);
  });

  test("under `run`, what a child or an earlier attempt wrote is masked too", async () => {
    const world = await testEngine(withKey());
    await world.register("child", shell("echo $AUTH > a.txt", [], ", auth: key"));
    const body = `
outputs: [a.txt]
workflow:
  - { step: start, tool: { kind: playbook, path: child }, next: end }
  - { step: end, tool: { kind: http, url: "not a URL" } }`;
    const { execution_id: id } = await world.run(body, { host: { directory: scratch() } });
    const retry = await world.engine.result(await world.engine.retry({ id, retrier: operator }));
    for (const each of [id, retry.execution_id])
      expect(String(await outputOf(world, each, "a.txt"))).toBe("[secret]\n");
  });

  test("under `run`, only what the execution wrote is kept", async () => {
    const directory = scratch({ "old.csv": "old", "changed.csv": "old" });
    const { run } = await testEngine();
    const result = await run(shell("echo new | tee new.csv >> changed.csv", ["*.csv"]), { host: { directory } });
    expect(result.outputs?.map(({ name }) => name)).toEqual(["changed.csv", "new.csv"]);
    expect([result.warnings, existsSync(join(directory, "new.csv"))]).toEqual([undefined, true]);
  });

  test("a failure of the store while files are kept repeats no call", async () => {
    const world = await testEngine({
      probe: async ({ workspace }) => writeFileSync(join((await workspace.sandbox()).workDirectory, "a"), "x"),
    });
    const { database } = world.store;
    const commit = database.commit.bind(database);
    const failing = vi.spyOn(database, "commit").mockImplementation((statements) => {
      if (!statements.some(({ sql }) => sql.includes("execution_file_lists"))) return commit(statements);
      failing.mockRestore();
      return Promise.reject(new Error("Broken."));
    });
    const id = await world.start("outputs: a\nworkflow: [{ step: start, tool: { kind: probe } }]");
    await expect(world.engine.result(id)).rejects.toThrow();
    expect(await world.engine.result(id)).toMatchObject({ status: "COMPLETED", outputs: [{ name: "a" }] });
    expect(world.calls).toHaveLength(1);
  });
});

describe("pruning", () => {
  test("covers every table that names an execution", async () => {
    const { store } = await testEngine();
    const tables = await store.database.query<{ name: string }>(`
      SELECT tables.name FROM sqlite_master tables, pragma_table_info(tables.name) columns
      WHERE tables.type = 'table' AND columns.name = 'execution_id'`);
    // A lease's row is needed to revoke it, and goes when that is done.
    expect(tables.map(({ name }) => name).sort()).toEqual(
      [...Object.keys(EXECUTION_TABLES), "secret_leases", "brokered_leases"].sort(),
    );
  });

  test("leaves later and unfinished executions, their children and the audit log", async () => {
    const world = await testEngine(withKey());
    await world.register("child", NOOP);
    const old = await world.run("workflow: [{ step: start, tool: { kind: secrets, name: key } }]");
    await world.start(`
workflow:
  - { step: start, tool: { kind: playbook, path: child }, next: end }
  - { step: end, tool: { kind: probe, hang: true } }`);
    await world.called(1);
    await sleep(2);
    const before = new Date().toISOString();
    await world.run(NOOP);
    const records = (await world.audit.list({})).records;
    expect(records.length).toBeGreaterThan(0);
    const prune = (dryRun: boolean) => pruneExecutions(world.store, { before, dryRun }, async () => {});
    expect([await prune(true), await prune(false), await prune(false)]).toEqual([1, 1, 0]);
    expect(await tracesOf(world, old.execution_id)).toEqual([]);
    expect(await world.engine.executions.list({})).toHaveLength(3);
    expect((await world.audit.list({})).records).toEqual(records);
  });

  test("deletes in small commits, and finishes what was interrupted", async () => {
    const world = await testEngine();
    const { execution_id: id } = await world.run(
      `workflow: [{ step: start, loop: { in: "{{ 700 }}", iterator: n, spec: { mode: parallel } }, tool: { kind: noop } }]`,
    );
    const { database } = world.store;
    const commit = database.commit.bind(database);
    const stop = new AbortController();
    const changed: number[] = [];
    vi.spyOn(database, "commit").mockImplementation(async (statements) => {
      const counts = await commit(statements);
      if (changed.push(Math.max(...counts)) === 2) stop.abort();
      return counts;
    });
    await expect(pruneAll(world, stop.signal)).rejects.toThrow();
    await expect(world.engine.executions.progress(id)).rejects.toMatchObject({ code: "not_found" });
    expect(await tracesOf(world, id)).toContain("execution_values");
    await pruneAll(world);
    expect([await tracesOf(world, id), Math.max(...changed)]).toEqual([[], 500]);
  });

  test("deletes Temporal's old keys and ownerless payloads once no execution is as old", async () => {
    const world = await testEngine();
    const { database, dataKeys } = world.store;
    const today = `temporal:${new Date().toISOString().slice(0, 10)}`;
    const keys = await Promise.all(
      ["temporal:2020-01-01", today].map(async (owner) => (await dataKeys.create(owner)).save),
    );
    const sql = "INSERT INTO temporal_payloads (id, body, created_at) VALUES ('a', x'00', '2020-01-01T10:00:00Z')";
    const id = await world.start("workflow: [{ step: start, tool: { kind: probe, hang: true } }]");
    await database.commit([...keys, { sql }, { sql: "UPDATE executions SET started_at = '2020-01-01T09:00:00.000Z'" }]);
    const left = () =>
      database.query(
        "SELECT owner FROM data_keys WHERE owner LIKE 'temporal:%' UNION SELECT id FROM temporal_payloads",
      );
    await pruneAll(world);
    expect(await left()).toHaveLength(3);
    await world.engine.cancel(id);
    await world.engine.result(id);
    await pruneAll(world);
    expect(await left()).toEqual([{ owner: today }]);
  });
});
