import { once } from "node:events";
import { expect, test } from "vitest";
import { testEngine } from "../support.js";

test("a call that runs again finds its checkpoint, and its earlier run can save no other", async () => {
  const first = await testEngine({
    engine: { shutdown_grace: 0 },
    probe: ({ signal }) => once(signal, "abort").then(() => undefined),
  });
  const id = await first.start(`workflow:
    - { step: start, tool: { kind: probe }, next: other }
    - { step: other, tool: { kind: probe } }`);
  await first.called(1);
  const earlier = first.calls[0]!.checkpoint;
  await earlier.save({ n: 1 });
  await first.engine.close();

  const second = await testEngine({
    directory: first.directory,
    async probe({ checkpoint }) {
      const found = await checkpoint.read();
      await checkpoint.save({ n: 2 });
      return { found: found ?? null };
    },
  });
  await second.engine.resume(id);
  const { steps } = await second.engine.result(id);
  expect([steps.start?.data, steps.other?.data]).toEqual([{ found: { n: 1 } }, { found: null }]);
  await expect(earlier.save({ n: 3 })).rejects.toMatchObject({ code: "conflict" });
});
