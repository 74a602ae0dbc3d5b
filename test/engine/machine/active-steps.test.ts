import fc from "fast-check";
import { expect, test } from "vitest";
import { ActiveSteps } from "../../../src/engine/machine/active-steps.js";
import { forwardLinks } from "../../../src/engine/machine/graph.js";
import { initialState } from "../../../src/engine/machine/state.js";

const STEPS = 7;
const step = fc.nat(STEPS - 1);

function after(targets: readonly (readonly number[])[], starts: number[]) {
  const found = new Set(starts.flatMap((start) => targets[start]));
  for (const one of found) for (const next of targets[one]) found.add(next);
  return found;
}

test("on any graph, the counts say what a search from the active steps says", () => {
  const graphs = fc.array(fc.array(step, { maxLength: 3 }), { minLength: STEPS, maxLength: STEPS });
  const property = fc.property(
    graphs,
    fc.array(fc.tuple(fc.array(step), fc.nat()), { size: "medium" }),
    (arcs, moves) => {
      const outline: any = { entry: 0, steps: arcs.map((targets) => ({ arcs: targets.map((to) => ({ to })) })) };
      const reachable = after(arcs, [0]).add(0);
      const state = initialState(outline, {} as any, {});
      let active = new ActiveSteps(state);
      const tokens = () => Object.keys(state.tokens).map(Number);
      const all = () => [...tokens(), ...Object.values(state.steps).map((run) => run.step)];
      for (const [turn, [given, pick]] of moves.entries()) {
        if (pick % 5 === 0) active = new ActiveSteps(state);
        for (const to of given.slice(0, 2)) if (reachable.has(to)) active.giveToken(to, { args: {} });
        const runs = Object.values(state.steps);
        for (const run of runs.filter((_, index) => (pick >> index) % 2 === 0)) active.removeRun(run);
        for (const idle of [...arcs.keys()].filter((one) => !all().includes(one))) {
          expect(active.canReach(idle)).toBe(after(arcs, all()).has(idle));
        }
        const blocked = after(forwardLinks(outline).targets, all());
        const expected = tokens().filter((one) => !blocked.has(one));
        expect(active.takeReady().map(([ready]) => ready)).toEqual(expected);
        for (const ready of expected) active.addRun({ id: `${turn}.${ready}`, step: ready } as any);
        expect(active.runs + active.tokens).toBe(all().length);
      }
    },
  );
  fc.assert(property, { seed: 20_262, numRuns: 200 });
});
