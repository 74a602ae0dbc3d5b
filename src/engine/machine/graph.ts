import { type Outline, at } from "./outline.js";

/** A graph without cycles. Each step belongs to one of its nodes. */
export interface Links {
  readonly nodeOf: readonly number[];
  readonly targets: readonly (readonly number[])[];
}

/** The arcs that close no cycle. One closes a cycle exactly when the walk leaves its target no sooner than its source. */
export function forwardLinks(outline: Outline): Links {
  const targets = outline.steps.map((): number[] => []);
  const finished = new Set<number>();
  for (const step of finishingOrder(outline)) {
    targets[step] = at(outline.steps, step).arcs.flatMap(({ to }) => (finished.has(to) ? [to] : []));
    finished.add(step);
  }
  return { nodeOf: [...targets.keys()], targets };
}

/** All arcs, with the steps that can reach one another joined in one node (Kosaraju's algorithm). */
export function componentLinks(outline: Outline): Links {
  const { steps } = outline;
  const order = finishingOrder(outline);
  const sources = steps.map((): number[] => []);
  for (const step of order) for (const { to } of at(steps, step).arcs) at(sources, to).push(step);
  const nodeOf = [...steps.keys()];
  const placed = new Set<number>();
  for (const root of order.toReversed()) {
    const found = [root];
    for (const step of found) {
      if (placed.has(step)) continue;
      placed.add(step);
      nodeOf[step] = root;
      for (const source of at(sources, step)) found.push(source);
    }
  }
  const targets = steps.map((): number[] => []);
  for (const [step, { arcs }] of steps.entries()) {
    const from = at(nodeOf, step);
    for (const { to } of placed.has(step) ? arcs : []) if (nodeOf[to] !== from) at(targets, from).push(at(nodeOf, to));
  }
  return { nodeOf, targets };
}

/** The steps that these arcs lead to, directly or through others. */
export function reachedBy({ steps }: Outline, arcs: readonly { readonly to: number }[]): Set<number> {
  const reached = new Set(arcs.map(({ to }) => to));
  for (const step of reached) for (const { to } of at(steps, step).arcs) reached.add(to);
  return reached;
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
