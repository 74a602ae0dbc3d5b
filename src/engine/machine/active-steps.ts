import { takeOwn } from "../../core/json.js";
import { type Links, componentLinks, forwardLinks } from "./graph.js";
import { at } from "./outline.js";
import type { StepToken } from "./protocol.js";
import type { MachineState, StepRun } from "./state.js";

/**
 * The steps that run or hold a token. `state.steps` and `state.tokens` change only through it, so that an event
 * costs the same however many steps are active.
 */
export class ActiveSteps {
  runs = 0;
  tokens = 0;
  readonly #runsByStep = new Map<number, number>();
  readonly #forward: Downstream;
  readonly #any: Downstream;
  /** Steps that got a token, or whose last active predecessor ended, since `takeReady`. */
  readonly #candidates = new Set<number>();
  /** Counted down late, so that a token which turns into a run does not visit all that follows it. */
  readonly #ended: number[] = [];

  constructor(private readonly state: MachineState) {
    this.#forward = new Downstream(forwardLinks(state.outline), (step) => this.#candidates.add(step));
    this.#any = new Downstream(componentLinks(state.outline));
    for (const { step } of Object.values(state.steps)) this.#countRun(step, 1);
    for (const step of Object.keys(state.tokens)) this.#countToken(Number(step), 1);
  }

  addRun(run: StepRun): void {
    this.state.steps[run.id] = run;
    this.#countRun(run.step, 1);
  }

  removeRun({ id, step }: StepRun): void {
    if (takeOwn(this.state.steps, id)) this.#countRun(step, -1);
  }

  runsOf(step: number): number {
    return this.#runsByStep.get(step) ?? 0;
  }

  giveToken(step: number, token: StepToken): void {
    if (!this.state.tokens[step]) this.#countToken(step, 1);
    this.state.tokens[step] = token;
  }

  /** Takes the tokens of the steps that no active step precedes, along arcs that close no cycle. Lowest index first. */
  takeReady(): [step: number, token: StepToken][] {
    this.#countEnded();
    const ready = [...this.#candidates].filter((step) => !this.#forward.follows(step)).sort((a, b) => a - b);
    this.#candidates.clear();
    return ready.flatMap((step) => {
      const token = takeOwn(this.state.tokens, step);
      if (token) this.#countToken(step, -1);
      return token ? [[step, token] as [number, StepToken]] : [];
    });
  }

  /** Whether any arcs lead from an active step to this one, which is not active itself. */
  canReach(step: number): boolean {
    this.#countEnded();
    return this.#any.includes(step);
  }

  #countRun(step: number, change: 1 | -1): void {
    this.runs += change;
    this.#runsByStep.set(step, this.runsOf(step) + change);
    this.#count(step, change);
  }

  #countToken(step: number, change: 1 | -1): void {
    this.tokens += change;
    if (change > 0) this.#candidates.add(step);
    this.#count(step, change);
  }

  #count(step: number, change: 1 | -1): void {
    if (change < 0) this.#ended.push(step);
    else for (const downstream of [this.#forward, this.#any]) downstream.count(step, 1);
  }

  #countEnded(): void {
    for (const step of this.#ended.splice(0)) {
      for (const downstream of [this.#forward, this.#any]) downstream.count(step, -1);
    }
  }
}

/** The nodes of a graph without cycles that are active or follow an active one, kept by counting. */
class Downstream {
  readonly #active: Int32Array;
  /** For each node, the links to it from nodes that are included. */
  readonly #incoming: Int32Array;

  constructor(
    private readonly links: Links,
    private readonly freed?: (node: number) => void,
  ) {
    this.#active = new Int32Array(links.targets.length);
    this.#incoming = new Int32Array(links.targets.length);
  }

  follows(step: number): boolean {
    return this.#incoming[at(this.links.nodeOf, step)] !== 0;
  }

  includes(step: number): boolean {
    return this.follows(step) || this.#active[at(this.links.nodeOf, step)] !== 0;
  }

  count(step: number, change: 1 | -1): void {
    const flipped: number[] = [];
    const add = (counts: Int32Array, node: number): void => {
      counts[node] = (counts[node] ?? 0) + change;
      const total = (this.#active[node] ?? 0) + (this.#incoming[node] ?? 0);
      if (total === Math.max(change, 0)) flipped.push(node);
    };
    add(this.#active, at(this.links.nodeOf, step));
    for (const node of flipped) {
      for (const target of at(this.links.targets, node)) {
        add(this.#incoming, target);
        if (this.#incoming[target] === 0) this.freed?.(target);
      }
    }
  }
}
