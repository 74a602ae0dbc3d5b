import { mapValues } from "../../../../core/json.js";
import type { MachineState } from "../../../machine/state.js";
import { type Layers, layersOf, withLayers } from "../abridged-job.js";
import type { Abridgement, NameScope, SentJob, TaskJob } from "../protocol.js";

/** A copy is stored once more names differ than this, and than this share of all, so that the copies' sizes add up linearly. */
const FEWEST_CHANGES = 64;
const SHARE_CHANGED = 1 / 32;

type Snapshot = ReadonlyMap<string, ReadonlyMap<string, unknown>>;

interface Base {
  readonly id?: string;
  readonly snapshot?: Snapshot;
  /** How many names differed when a new copy was last asked for. */
  askedAt: number;
}

/** Leaves out of each job the names that the store has. It starts afresh in each history. */
export class Abridger {
  /** By the id of a run of a pipeline. The empty one has the execution's names. */
  readonly #bases = new Map<string, Base>();
  #asked = 0;

  constructor(private readonly state: MachineState) {}

  /** With `mayStore`, call `stored` once a worker has answered the job. */
  abridge(whole: TaskJob, mayStore: boolean): { sent: SentJob; stored: () => void } {
    const { command } = whole;
    const owners = { shared: "", local: this.state.pending[command.id]?.owner };
    const scopes: Partial<Record<NameScope, Abridgement>> = {};
    const next = new Map<string, Base>();
    let job = whole;
    for (const scope of ["shared", "local"] as const) {
      const [owner, layers] = [owners[scope], layersOf(whole, scope)];
      if (owner === undefined || !layers) continue;
      let base = this.#bases.get(owner) ?? { askedAt: 0 };
      const changes = base.snapshot && changesSince(base.snapshot, layers);
      if (base.snapshot && !changes) base = { askedAt: 0 };
      const changed = sizeOf(changes ?? layers);
      const known = [...(base.snapshot?.values() ?? [])].reduce((sum, { size }) => sum + size, 0);
      let storeAs: string | undefined;
      if (mayStore && changed - base.askedAt > Math.max(FEWEST_CHANGES, known * SHARE_CHANGED)) {
        storeAs = `${command.id} ${++this.#asked}`;
        this.#bases.set(owner, { ...base, askedAt: changed });
        next.set(owner, { id: storeAs, snapshot: snapshotOf(layers), askedAt: 0 });
      }
      if (changes) job = withLayers(job, scope, changes);
      if (changes ?? storeAs) scopes[scope] = { base: base.id, storeAs };
    }
    return { sent: (scopes.shared ?? scopes.local) ? { job, scopes } : job, stored: () => this.#adopt(next) };
  }

  #adopt(next: ReadonlyMap<string, Base>): void {
    if (next.size === 0) return;
    for (const [owner, base] of next) this.#bases.set(owner, base);
    for (const owner of this.#bases.keys()) if (owner !== "" && !this.state.bodies[owner]) this.#bases.delete(owner);
  }
}

function snapshotOf(layers: Layers): Snapshot {
  return new Map(Object.entries(layers).map(([layer, names]) => [layer, new Map(Object.entries(names))]));
}

/** Undefined if a name is gone, as when a loop's item starts again. */
function changesSince(snapshot: Snapshot, layers: Layers): Layers | undefined {
  let gone = 0;
  const changes = mapValues(layers, (names, layer) => {
    const earlier = snapshot.get(layer) ?? new Map<string, unknown>();
    const all = Object.keys(names);
    const changed = all.filter((name) => earlier.get(name) !== names[name]);
    gone += earlier.size + changed.filter((name) => !earlier.has(name)).length - all.length;
    return Object.fromEntries(changed.map((name) => [name, names[name]]));
  });
  return gone === 0 ? changes : undefined;
}

function sizeOf(layers: Layers): number {
  return Object.values(layers).reduce((sum, names) => sum + Object.keys(names).length, 0);
}
