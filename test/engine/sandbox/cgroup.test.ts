import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { Cgroup, delegatedCgroup } from "../../../src/engine/sandbox/cgroup.js";
import { scratch } from "../../support/scratch.js";

// A directory stands for the kernel's, since a test may not assume that a cgroup was delegated to it.
test("only the cgroup above keyward's own leaf is used, and the kernel's counters name the limit", async () => {
  const root = scratch({
    leaf: "0::/unit/keyward-main\n",
    other: "0::/unit/other\n",
    "unit/cgroup.subtree_control": "",
  });
  const read = (...path: string[]) => readFileSync(join(...path), "utf8");
  expect(await delegatedCgroup(join(root, "other"), root)).toBeUndefined();
  expect(read(root, "unit/cgroup.subtree_control")).toBe("");

  const parent = await delegatedCgroup(join(root, "leaf"), root);
  expect([parent, read(root, "unit/cgroup.subtree_control")]).toEqual([join(root, "unit"), "+memory +pids"]);
  const cgroup = await Cgroup.create(parent!, { memory_bytes: 1_000, processes: 50, work_bytes: 1 });
  const own = dirname(cgroup.membersFile);
  expect([read(own, "memory.max"), read(own, "pids.max"), cgroup.enforced()]).toEqual(["1000", "50", undefined]);
  writeFileSync(join(own, "memory.events"), "max 9\noom 1\noom_kill 1\n");
  expect([cgroup.enforced(), cgroup.enforced()]).toEqual(["memory_bytes", undefined]);
  writeFileSync(join(own, "pids.events"), "max 3\n");
  expect(cgroup.enforced()).toBe("processes");
});
