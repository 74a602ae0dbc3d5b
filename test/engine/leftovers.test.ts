import { existsSync, mkdirSync, readdirSync, renameSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { makeTemporaryDirectory, removeDeadTemporaries } from "../../src/core/processes.js";
import { testStore } from "../store/support.js";
import { keyward, spawnKeyward } from "../support/command.js";
import { scratch } from "../support/scratch.js";
import { playbookOf } from "./sandbox/support.js";

test("the next run removes what a killed process left, but not the files of an execution that can resume", async () => {
  const [cwd, TMPDIR] = [
    scratch({
      "hang.yaml": playbookOf([{ kind: "python", code: "import time\nprint('begun', flush=True)\ntime.sleep(100)" }]),
      "noop.yaml": playbookOf([{ kind: "noop" }]),
    }),
    scratch(),
  ];
  const options = { cwd, env: { TMPDIR, NODE_DISABLE_COMPILE_CACHE: "1" } };
  const work = join(cwd, ".keyward/work");
  const runAnother = async () => expect((await keyward(["run", "noop.yaml"], options)).status).toBe(0);

  const killed = spawnKeyward(["run", "hang.yaml"], options);
  await killed.printed(/begun/);
  const [id] = readdirSync(work);
  await runAnother();
  expect(readdirSync(TMPDIR)).toHaveLength(1);
  killed.child.kill("SIGKILL");
  await killed.ended;
  const [pruned, recent, usersOwn] = ["100000000000001", "100000000000002", "2024"];
  for (const name of [pruned, recent, usersOwn]) mkdirSync(join(work, name));
  for (const name of [pruned, usersOwn]) utimesSync(join(work, name), 0, 0);
  await runAnother();
  expect([readdirSync(TMPDIR), readdirSync(work).sort()]).toEqual([[], [id, recent, usersOwn].sort()]);

  // As when a replica on another machine has taken the execution to its end.
  const { database } = await testStore({ directory: join(cwd, ".keyward") });
  const sql = "UPDATE executions SET status = 'COMPLETED', completed_at = '2020-01-01T00:00:00.000Z' WHERE id = ?";
  await database.commit([{ sql, params: [id!] }]);
  await runAnother();
  expect(existsSync(join(work, id!))).toBe(false);
});

test("the sweep follows no link, and leaves a directory that another user has named as ours", async () => {
  const [kept, TMPDIR] = [scratch({ file: "text" }), scratch()];
  vi.stubEnv("TMPDIR", TMPDIR);
  onTestFinished(() => void (vi.unstubAllEnvs(), vi.restoreAllMocks()));
  async function ofDeadProcess() {
    const path = await makeTemporaryDirectory();
    const dead = path.replace(new RegExp(`-${process.pid}-(\\w+)$`), `-${2 ** 30}-$1`);
    renameSync(path, dead);
    return dead;
  }
  const own = await ofDeadProcess();
  symlinkSync(kept, join(own, "link"));
  symlinkSync(kept, `${own}-link`);
  await removeDeadTemporaries();
  expect([existsSync(own), readdirSync(kept)]).toEqual([false, ["file"]]);

  vi.spyOn(process, "getuid").mockReturnValue(54_321);
  const foreign = await ofDeadProcess();
  await removeDeadTemporaries();
  expect(existsSync(foreign)).toBe(true);
});
