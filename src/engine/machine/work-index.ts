import type { CallTrace } from "./protocol.js";
import type { BodyRun, LoopRun, MachineState, Pending } from "./state.js";

/** What the step runs have under way. Those parts of the state change only through it, so that one run's share is found at once. */
export class WorkIndex {
  readonly bodies: RecordByRun<BodyRun>;
  readonly loops: RecordByRun<LoopRun>;
  readonly pending: RecordByRun<Pending>;
  readonly questions: QueueByRun<MachineState["questions"][number]>;
  readonly inbox: QueueByRun<MachineState["inbox"][number]>;
  /** By body, the names among its `entries`. */
  readonly #entryNames = new Map<string, Set<string>>();

  constructor(state: MachineState) {
    this.bodies = new RecordByRun(state.bodies, ({ id }) => id);
    this.loops = new RecordByRun(state.loops, ({ id }) => id);
    this.pending = new RecordByRun(state.pending, ({ command }) => command.id);
    this.questions = new QueueByRun(state.questions, ({ run }) => run);
    this.inbox = new QueueByRun(state.inbox, ({ pending }) => pending.run);
  }

  removeBody(id: string): void {
    this.bodies.take(id);
    this.#entryNames.delete(id);
  }

  /** Keeps the latest use of each entry, so that a long pipeline does not grow the state. */
  noteEntries(body: BodyRun, used: CallTrace["entries"]): void {
    if (used.length === 0) return;
    const known = this.#entryNames.get(body.id) ?? new Set(body.entries.map(({ name }) => name));
    this.#entryNames.set(body.id, known);
    const repeated = new Set(used.map(({ name }) => name).filter((name) => known.has(name)));
    if (repeated.size > 0) body.entries = body.entries.filter(({ name }) => !repeated.has(name));
    for (const use of used) {
      known.add(use.name);
      body.entries.push(use);
    }
  }
}

class Groups<T> {
  readonly #groups = new Map<string, Set<T>>();

  of(run: string): T[] {
    return [...(this.#groups.get(run) ?? [])];
  }

  add(run: string, item: T): void {
    this.#groups.set(run, (this.#groups.get(run) ?? new Set<T>()).add(item));
  }

  delete(run: string, item: T): void {
    const group = this.#groups.get(run);
    if (group?.delete(item) && group.size === 0) this.#groups.delete(run);
  }
}

class RecordByRun<T extends { readonly run: string }> {
  readonly #ids = new Groups<string>();

  constructor(
    private readonly record: Record<string, T>,
    private readonly idOf: (item: T) => string,
  ) {
    for (const [id, { run }] of Object.entries(record)) this.#ids.add(run, id);
  }

  /** In the order of the record. */
  of(run: string): T[] {
    return this.#ids.of(run).flatMap((id) => this.record[id] ?? []);
  }

  put(item: T): void {
    this.record[this.idOf(item)] = item;
    this.#ids.add(item.run, this.idOf(item));
  }

  take(id: string): T | undefined {
    const item = this.record[id];
    if (!item) return undefined;
    Reflect.deleteProperty(this.record, id);
    this.#ids.delete(item.run, id);
    return item;
  }
}

class QueueByRun<T> {
  readonly #groups = new Groups<T>();

  constructor(
    private readonly queue: T[],
    private readonly runOf: (item: T) => string,
  ) {
    for (const item of queue) this.#groups.add(runOf(item), item);
  }

  add(item: T, place: "first" | "last" = "last"): void {
    if (place === "first") this.queue.unshift(item);
    else this.queue.push(item);
    this.#groups.add(this.runOf(item), item);
  }

  takeFirst(): T | undefined {
    const item = this.queue.shift();
    if (item) this.#groups.delete(this.runOf(item), item);
    return item;
  }

  drop(run: string): void {
    for (const item of this.#groups.of(run)) {
      this.queue.splice(this.queue.indexOf(item), 1);
      this.#groups.delete(run, item);
    }
  }
}
