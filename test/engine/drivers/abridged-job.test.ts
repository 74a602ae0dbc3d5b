import fc from "fast-check";
import { expect, test } from "vitest";
import { pack, unpack } from "../../../src/engine/drivers/temporal/protocol.js";
import { NameCopies } from "../../../src/engine/drivers/temporal/worker/name-copies.js";
import { Abridger } from "../../../src/engine/drivers/temporal/workflow/abridger.js";
import { ExecutionRows } from "../../../src/store/engine/rows.js";
import { testStore } from "../../store/support.js";

const define = (record: object, name: string, value: unknown) =>
  Object.defineProperty(record, name, { value, enumerable: true, writable: true });

test("any worker gets a job's names whole and in order, while the jobs of a long pipeline stay small", async () => {
  const { database, dataKeys } = await testStore();
  const { rows } = await ExecutionRows.create(database, dataKeys, "1");
  const names = { results: {}, variables: {}, vars: {}, secretsFound: 0 };
  const fresh = () => ({ args: {}, items: [], labels: {}, iter: {}, ctx: {} });
  const bodies = { a: fresh(), b: fresh() };
  const pending: Record<string, object> = {};
  const abridger = new Abridger({ pending, bodies } as any);
  const workers = [new NameCopies(rows), new NameCopies(rows)];
  const sizes = { sent: 0, whole: 0 };

  for (const [turn, pick] of fc.sample(fc.nat(2 ** 20), { seed: 1, numRuns: 400, unbiased: true }).entries()) {
    const owner = pick % 2 === 0 ? "a" : "b";
    // An item that starts again loses its names.
    if (turn === 250) bodies[owner] = fresh();
    const locals = bodies[owner];
    for (const layer of [locals.labels, locals.ctx, names.variables]) {
      for (const name of [`x${turn}`, `y${turn}`, pick % 7 === 0 ? "__proto__" : `x${pick % 50}`])
        define(layer, name, `ref${turn}`);
    }
    define(names.results, `step${pick % 300}`, { result: `ref${turn}` });
    const [id, location, isTask] = [`c${turn}`, { step: 0, path: [turn], attempt: 1, locals }, pick % 5 !== 0];
    const command = isTask
      ? { id, type: "task", location }
      : { id, type: "evaluate", question: { ask: "items", location } };
    pending[id] = { owner };
    const job = { command, names, batches: [] } as any;
    const { sent, stored } = abridger.abridge(job, isTask);
    // Some jobs reach no worker.
    if (pick % 11 === 0) continue;
    expect(pack(await workers[pick % 3 === 0 ? 0 : 1].restore(unpack(pack(sent))))).toBe(pack(job));
    stored();
    sizes.sent += pack(sent).length;
    sizes.whole += pack(job).length;
  }
  expect(sizes.sent).toBeLessThan(sizes.whole / 5);
});
