import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { performAgain } from "../../../src/engine/drivers/temporal/worker/repeats.js";
import { ReplyBudget } from "../../../src/engine/tools/reply-budget.js";
import { ExecutionRows } from "../../../src/store/engine/rows.js";
import { testStore } from "../../store/support.js";

test("on Temporal a call is failed once a worker has died under its mark, but not for those that died while it waited", async () => {
  const { database, dataKeys } = await testStore();
  const { rows } = await ExecutionRows.create(database, dataKeys, "1");
  const done = { reply: { type: "waited" }, afterJournal: [] } as any;
  const executionOn = (own: object) =>
    ({ id: "1", rows: own, runtime: { toolbox: { budget: new ReplyBudget(1) } } }) as any;
  const commandOf = (id: string) => ({ id, type: id === "template" ? "evaluate" : "task" }) as const;
  const finish = (call: string) =>
    performAgain(executionOn(rows), commandOf(call), { lastTurn: Promise.resolve() }, async () => done);

  /** A dead worker commits nothing more. */
  async function die(call: string, when: "at once" | "when idle") {
    let isDead = false;
    const commit = async (statements: any) => void (isDead || (await rows.commit(statements)));
    const turns = { lastTurn: Promise.resolve() };
    await new Promise<void>((started) => {
      void performAgain(executionOn(Object.assign(Object.create(rows), { commit })), commandOf(call), turns, () => {
        isDead = when === "at once";
        started();
        return new Promise(() => undefined);
      });
    });
    // Under a mark that stays, it is idle for as long as a slow store would keep it.
    await (call === "template" ? sleep(200) : turns.lastTurn);
    isDead = true;
  }

  for (let repeat = 0; repeat < 4; repeat++) await die("waits", "when idle");
  expect(await finish("waits")).toBe(done);
  for (let repeat = 0; repeat < 2; repeat++) await die("greedy", "at once");
  expect((await finish("greedy")).reply).toMatchObject({
    fault: { error: { code: "PROCESS_CRASHED", message: expect.stringContaining("died 3 times") } },
  });
  for (let repeat = 0; repeat < 2; repeat++) await die("template", "when idle");
  expect((await finish("template")).reply).toMatchObject({ fault: { error: { code: "PROCESS_CRASHED" } } });
});
