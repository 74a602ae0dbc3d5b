import { type Outline, at } from "./outline.js";

export interface Graph {
  /** Along arcs that do not close a cycle. A join waits for the steps that precede it. */
  precedes(from: number, to: number): boolean;
  /** Along any arcs. */
  reaches(from: number, to: number): boolean;
}

/** The steps that each step leads to, as the bits of a number. */
type Reach = bigint[];

/** Kept beside the state, which is stored and must stay small. */
const graphs = new WeakMap<Outline, Graph>();

export function graphOf(outline: Outline): Graph {
  const known = graphs.get(outline);
  if (known) return known;
  const order = finishingOrder(outline);
  const forward = forwardReach(outline, order);
  const any = fullReach(outline, order, forward);
  const graph: Graph = {
    precedes: (from, to) => (at(forward, from) & bit(to)) !== 0n,
    reaches: (from, to) => (at(any, from) & bit(to)) !== 0n,
  };
  graphs.set(outline, graph);
  return graph;
}

/** Steps as a depth-first walk leaves them. It keeps its own stack, as a chain of steps can be very long. */
function finishingOrder({ steps, entry, final }: Outline): number[] {
  const order: number[] = [];
  const seen = new Set<number>();
  const path = [{ step: -1, targets: (final === undefined ? [entry] : [entry, final]).values() }];
  for (let top = path.at(-1); top; top = path.at(-1)) {
    const { value: step } = top.targets.next();
    if (step === undefined) {
      path.pop();
      if (path.length > 0) order.push(top.step);
    } else if (!seen.has(step)) {
      seen.add(step);
      const targets = at(steps, step).arcs.map((arc) => arc.to);
      path.push({ step, targets: targets.values() });
    }
  }
  return order;
}

/** An arc closes a cycle exactly when the walk leaves its target no sooner than its source. */
function forwardReach({ steps }: Outline, order: readonly number[]): Reach {
  const reach = steps.map(() => 0n);
  const finished = new Set<number>();
  for (const step of order) {
    const targets = at(steps, step).arcs.filter((arc) => finished.has(arc.to));
    reach[step] = union(reach, targets);
    finished.add(step);
  }
  return reach;
}

function fullReach({ steps }: Outline, order: readonly number[], forward: Reach): Reach {
  const reach = [...forward];
  for (let grew = true; grew;) {
    grew = false;
    for (const step of order) {
      const reached = union(reach, at(steps, step).arcs);
      grew ||= reached !== reach[step];
      reach[step] = reached;
    }
  }
  return reach;
}

function union(reach: Reach, arcs: readonly { readonly to: number }[]): bigint {
  return arcs.reduce((all, { to }) => all | bit(to) | at(reach, to), 0n);
}

function bit(step: number): bigint {
  return 1n << BigInt(step);
}
