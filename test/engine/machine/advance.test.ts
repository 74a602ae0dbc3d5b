import fc from "fast-check";
import { expect, test } from "vitest";
import { advance, machineOf } from "../../../src/engine/machine/advance.js";
import type { Outline } from "../../../src/engine/machine/outline.js";
import type { Command, MachineEvent, Event, CommandReply } from "../../../src/engine/machine/protocol.js";
import { initialState } from "../../../src/engine/machine/state.js";

const seeded = { seed: 7, numRuns: 200 };
const policy = { lenient: false, maxStepRuns: 40, maxTaskRuns: 100, maxLoopItems: 1e6 };

function outlineOf(arcs: number[][]): Outline {
  const steps = arcs.map((targets, index) => ({
    name: String(index),
    guarded: false,
    loop: index % 2 === 0 ? { iterator: "x", wholeFrames: false } : undefined,
    body: { pipeline: false, tasks: [{ label: "task" }] },
    writes: false,
    inclusive: true,
    arcs: targets.map((to) => ({ to, plain: index % 3 === 0, readsOutcome: false })),
    onError: "fail" as const,
  }));
  return { steps, entry: 0, noNextIsError: false };
}

function replyTo(command: Command, total: number): CommandReply {
  if (command.type !== "evaluate")
    return { type: "settled", result: command.id, ctx: {}, iter: {}, move: { do: "continue" } };
  const { question } = command;
  if (question.ask !== "close")
    return { type: "opened", loop: { items: { ref: command.id, total, from: "list" }, width: 2 } };
  return { type: "routed", variables: {}, vars: {}, taken: question.arcs.map((index) => ({ index, args: {} })) };
}

/** Answers commands in the order that `picks` gives. `store` passes the state through JSON before each event. */
function drive(outline: Outline, picks: number[], { store = false, items = 3 } = {}) {
  let machine = machineOf(initialState(outline, policy, {}));
  const events: Event[] = [];
  const waiting: Command[] = [];
  let largestState = 0;
  for (let event: MachineEvent = { type: "start", at: 0 }, turn = 0; ; turn++) {
    if (store) {
      const text = JSON.stringify(machine.state);
      largestState = Math.max(largestState, text.length);
      machine = machineOf(JSON.parse(text));
    }
    const transition = advance(machine, event);
    events.push(...transition.events);
    waiting.push(...transition.commands);
    const [next] = waiting.splice(picks[turn % picks.length]! % waiting.length, 1);
    if (!next) return { events, end: transition.end, largestState };
    event = { type: "reply", id: next.id, reply: replyTo(next, items), at: turn };
  }
}

const graphs = fc.integer({ min: 1, max: 8 }).chain((size) => {
  const targets = fc.uniqueArray(fc.nat(size - 1), { maxLength: 3 });
  return fc.array(targets, { minLength: size, maxLength: size });
});
const orders = fc.array(fc.nat(10), { minLength: 1 });

test("in any order of replies, each step of an acyclic playbook runs once, after all that lead to it", () => {
  fc.assert(
    fc.property(graphs, orders, (graph, picks) => {
      const arcs = graph.map((targets, from) => targets.filter((to) => to > from));
      const { events, end } = drive(outlineOf(arcs), picks);
      const ids = (type: string, step: number) =>
        events.filter((n) => n.type === type && n.step === `${step}`).map((n) => n.id);
      expect(end?.status).toBe("COMPLETED");
      arcs.forEach((targets, from) => {
        for (const exit of ids("step.exit", from)) {
          for (const to of targets) expect(ids("step.enter", to).map((enter) => enter > exit)).toEqual([true]);
        }
      });
    }),
    seeded,
  );
});

test("any playbook ends exactly once, and alike whether or not its state is stored on the way", () => {
  fc.assert(
    fc.property(graphs, orders, (arcs, picks) => {
      const { events, end } = drive(outlineOf(arcs), picks);
      expect(events.filter(({ type }) => type.startsWith("playbook."))).toEqual([events.at(-1)]);
      expect(drive(outlineOf(arcs), picks, { store: true })).toMatchObject({ end, events });
    }),
    { ...seeded, numRuns: 60 },
  );
});

test("the state does not grow with a loop's items", () => {
  const largest = (items: number) => drive(outlineOf([[]]), [1], { store: true, items }).largestState;
  expect(largest(5_000)).toBeLessThan(largest(50) * 1.1);
});
