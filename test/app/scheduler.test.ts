import { expect, onTestFinished, test, vi } from "vitest";
import { Scheduler } from "../../src/app/scheduler.js";
import { KeywardError } from "../../src/core/errors.js";
import { silentLog } from "../../src/core/log.js";
import { JobLeases } from "../../src/store/job-leases.js";
import { testStore } from "../store/support.js";

async function schedulers(log = silentLog) {
  const { database } = await testStore();
  const both = [new Scheduler(database, log), new Scheduler(database, log)] as const;
  onTestFinished(async () => void (await Promise.all(both.map((each) => each.close()))));
  return { database, first: both[0], second: both[1] };
}

test("a leased job runs in one process at a time, and in another once that has finished", async () => {
  const { first, second } = await schedulers();
  let finish = () => {};
  const run = vi.fn().mockReturnValueOnce(new Promise<void>((resolve) => (finish = resolve)));
  const job = { name: "sweep", everyMs: 60_000, leased: true, run };
  const running = first.runNow(job);
  await expect.poll(() => run).toHaveBeenCalledTimes(1);
  await second.runNow(job);
  expect(run).toHaveBeenCalledTimes(1);
  finish();
  await running;
  await second.runNow(job);
  expect(run).toHaveBeenCalledTimes(2);
});

test.each([6_000, -3_600_000])(
  "the lease of a process that died is free when the clock has moved %d ms",
  async (ms) => {
    const { database, first } = await schedulers();
    await new JobLeases(database).acquire("sweep");
    const job = { name: "sweep", everyMs: 60_000, leased: true, run: vi.fn() };
    await first.runNow(job);
    expect(job.run).not.toHaveBeenCalled();
    vi.spyOn(Date, "now").mockReturnValue(Date.now() + ms);
    await first.runNow(job);
    expect(job.run).toHaveBeenCalledOnce();
  },
);

test("a job that keeps failing keeps running, and is logged once", async () => {
  const error = vi.fn();
  const { first } = await schedulers({ ...silentLog, error });
  const run = vi.fn().mockRejectedValue(new KeywardError("store_unavailable", "It is away."));
  first.add({ name: "sweep", everyMs: 5, run });
  await vi.waitFor(() => expect(run.mock.calls.length).toBeGreaterThan(2), 20_000);
  expect(error.mock.calls).toEqual([[{ code: "store_unavailable" }, "Could not sweep. It is away."]]);
});
