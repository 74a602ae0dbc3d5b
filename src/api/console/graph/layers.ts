const SWEEPS = 4;

export interface Vertex {
  readonly name: string;
  readonly next: readonly string[];
}

/** A step, or a lane that lets an arc pass through a layer beside the steps. */
export interface LayerSlot {
  readonly name?: string;
  readonly above: LayerSlot[];
  readonly below: LayerSlot[];
}

export interface EdgeRoute {
  readonly from: string;
  readonly to: string;
  /** It closes a cycle, and so runs up the page. */
  readonly back: boolean;
  /** A slot in each layer, from the upper end down. An arc from a step to itself has one. */
  readonly slots: readonly LayerSlot[];
}

export interface Layering {
  readonly layers: LayerSlot[][];
  readonly routes: EdgeRoute[];
}

/** Sugiyama's method: turn the arcs that close cycles, rank by longest path, and sort each layer to spare crossings. */
export function layer(vertices: readonly Vertex[], entry: string, final?: string): Layering {
  const arcsOf = new Map(vertices.map(({ name, next }) => [name, next]));
  const order = topologicalOrder(arcsOf, entry);
  const arcs = order.flatMap((from, index) =>
    (arcsOf.get(from) ?? [])
      .filter((to) => arcsOf.has(to))
      .map((to) => ({ from, to, back: order.indexOf(to) <= index })),
  );
  const ranks = new Map<string, number>();
  const rankOf = (name: string): number => ranks.get(name) ?? 0;
  const rankAll = (): void => {
    for (const { from, to } of arcs.filter(({ back }) => !back)) ranks.set(to, Math.max(rankOf(to), rankOf(from) + 1));
  };
  rankAll();
  if (final !== undefined && final !== entry) {
    // A final step needs no arc to it. It goes below every step but those that follow it.
    const following = new Set([final]);
    for (const { from, to, back } of arcs) if (!back && following.has(from)) following.add(to);
    ranks.set(final, Math.max(0, ...order.filter((name) => !following.has(name)).map((name) => rankOf(name) + 1)));
    rankAll();
  }

  const layers: LayerSlot[][] = [];
  const slots = new Map<string, LayerSlot>();
  function slotAt(rank: number, owner: string, lane?: "down" | "up"): LayerSlot {
    const key = JSON.stringify([rank, owner, lane]);
    const known = slots.get(key);
    if (known) return known;
    const slot: LayerSlot = { name: lane ? undefined : owner, above: [], below: [] };
    slots.set(key, slot);
    (layers[rank] ??= []).push(slot);
    return slot;
  }
  for (const name of arcsOf.keys()) slotAt(rankOf(name), name);
  const routes = arcs.map((arc) => {
    const [upper, lower] = arc.back ? [arc.to, arc.from] : [arc.from, arc.to];
    const path = [slotAt(rankOf(upper), upper)];
    for (let rank = rankOf(upper) + 1; rank <= rankOf(lower); rank++) {
      // Arcs to one step share their lanes.
      const slot = rank === rankOf(lower) ? slotAt(rank, lower) : slotAt(rank, arc.to, arc.back ? "up" : "down");
      slot.above.push(...path.slice(-1));
      path.at(-1)?.below.push(slot);
      path.push(slot);
    }
    return { ...arc, slots: path };
  });
  untangle(layers);
  return { layers, routes };
}

/** Depth first from the entry. The only arcs that point backwards in this order are those that close a cycle. */
function topologicalOrder(arcsOf: ReadonlyMap<string, readonly string[]>, entry: string): string[] {
  const seen = new Set<string>();
  const finished: string[] = [];
  function visit(name: string): void {
    const next = arcsOf.get(name);
    if (!next || seen.has(name)) return;
    seen.add(name);
    next.forEach(visit);
    finished.push(name);
  }
  [entry, ...arcsOf.keys()].forEach(visit);
  return finished.reverse();
}

/** Moves each slot towards the mean place of its neighbours, sweeping down and up in turn. */
function untangle(layers: readonly LayerSlot[][]): void {
  const places = new Map<LayerSlot, number>();
  const note = (slots: readonly LayerSlot[]): void =>
    slots.forEach((slot, index) => places.set(slot, index - slots.length / 2));
  layers.forEach(note);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const side = sweep % 2 === 0 ? "above" : "below";
    const pull = (slot: LayerSlot): number => meanOf(slot[side].length > 0 ? slot[side] : [slot], places);
    for (const slots of side === "above" ? layers : layers.toReversed()) note(slots.sort((a, b) => pull(a) - pull(b)));
  }
}

function meanOf(slots: readonly LayerSlot[], places: ReadonlyMap<LayerSlot, number>): number {
  return slots.reduce((sum, slot) => sum + (places.get(slot) ?? 0), 0) / slots.length;
}
