import type { Json } from "../../core/json.js";
import { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";
import { Frame } from "../frame.js";
import type { Scope } from "../types.js";
import { type Value, itemsOf } from "../values.js";
import { RhaiEvaluator, type Running } from "./evaluator.js";
import { type Node, type NodeOf, type Routine, type Script, signature } from "./syntax.js";
import { arrayOf, asJson, booleanOf, copyOf } from "./values.js";

/** Room for about a hundred nested calls of a small function. */
const MAX_RUN_NESTING = 600;
const STEPS_PER_NODE = 2;
const STEPS_PER_JUMP = 100;
const NODES_BETWEEN_PAUSES = 20_000;

/** What `throw` threw. The message leaves the value out, as every fault's does. */
export class Thrown extends TemplateFault {
  constructor(readonly value: Value) {
    super("The script threw an exception.", "Catch it with `try`, or correct its cause.");
  }
}

/** Carries a `break`, `continue` or `return` outwards. Each run has one, as making an Error is slow. */
class Jump extends Error {
  kind = "";
  value: Value;
}

/** Runs one script, once. */
export class Interpreter extends RhaiEvaluator {
  readonly #script: Script;
  #jump: Jump | undefined;
  #nodes = 0;

  constructor(script: Script, scope: Scope) {
    super(scope, new Budget({ maxNesting: MAX_RUN_NESTING }));
    this.#script = script;
  }

  *run(): Running<Json> {
    return asJson(yield* this.#apply({ parameters: [], body: this.#script.body }, [], this.globals), this.budget);
  }

  protected override *value(node: Node, frame: Frame): Running {
    if (++this.#nodes % NODES_BETWEEN_PAUSES === 0) yield;
    try {
      this.budget.enter();
      this.budget.spend(STEPS_PER_NODE);
      if (node.kind === "literal") return node.value;
      if (node.kind === "variable") return this.holderOf(node.name, frame).names.get(node.name);
      return yield* this.#start(node, frame);
    } catch (error) {
      throw error instanceof TemplateFault ? error.placed(node.at) : error;
    } finally {
      this.budget.leave();
    }
  }

  #start(node: Node, frame: Frame): Running {
    switch (node.kind) {
      case "block":
        return this.#block(node.items, new Frame(frame));
      case "if":
        return this.#if(node, frame);
      case "loop":
        return this.#loop(node, frame);
      case "for":
        return this.#for(node, frame);
      case "try":
        return this.#try(node, frame);
      case "iterate":
        return this.#iterate(node, frame);
      case "call":
        return this.#call(node, frame);
      case "return":
      case "throw":
      case "break":
      case "continue":
        return this.#leave(node.kind, node.value, frame);
      default:
        return this.simple(node, frame);
    }
  }

  *#block(statements: readonly Node[], frame: Frame): Running {
    return (yield* this.values(statements, frame)).at(-1) ?? null;
  }

  *#if({ branches, otherwise }: NodeOf<"if">, frame: Frame): Running {
    for (const [test, body] of branches) if (yield* this.holds(test, frame)) return yield* this.value(body, frame);
    return yield* this.value(otherwise, frame);
  }

  *#leave(kind: string, node: Node, frame: Frame): Running {
    const value = yield* this.value(node, frame);
    this.budget.spend(STEPS_PER_JUMP);
    throw kind === "throw" ? new Thrown(value) : Object.assign((this.#jump ??= new Jump()), { kind, value });
  }

  /** Runs a loop's body, and gives the value of its `break` if it met one. */
  *#round(body: Node, frame: Frame): Running {
    try {
      yield* this.value(body, frame);
    } catch (error) {
      if (!(error instanceof Jump) || error.kind === "return") throw error;
      if (error.kind === "break") return error.value;
    }
    return undefined;
  }

  *#loop({ before, body, after }: NodeOf<"loop">, frame: Frame): Running {
    while (yield* this.holds(before, frame)) {
      const broken = yield* this.#round(body, frame);
      if (broken !== undefined) return broken;
      if (!(yield* this.holds(after, frame))) break;
    }
    return null;
  }

  *#for({ names, items: source, body }: NodeOf<"for">, frame: Frame): Running {
    let index = 0n;
    const items =
      source.kind === "range"
        ? count(...(yield* this.bounds(source, frame)))
        : this.#itemsOf(yield* this.value(source, frame));
    for (const item of items) {
      const broken = yield* this.#round(body, this.#bind(names, [item, index++], frame));
      if (broken !== undefined) return broken;
    }
    return null;
  }

  #itemsOf(value: Value): Value[] {
    return [...itemsOf(typeof value === "string" ? value : arrayOf(value), this.budget)];
  }

  /** A limit cannot be caught, and neither can an error of the host. */
  *#try({ body, names, handler }: NodeOf<"try">, frame: Frame): Running {
    try {
      return yield* this.value(body, frame);
    } catch (error) {
      if (!(error instanceof TemplateFault) || error.code === "too_large") throw error;
      this.budget.spend(STEPS_PER_JUMP);
      const caught = error instanceof Thrown ? error.value : { message: error.message };
      return yield* this.value(handler, this.#bind(names, [caught], frame));
    }
  }

  *#iterate({ name, subject, closure, args }: NodeOf<"iterate">, frame: Frame): Running {
    const items = this.#itemsOf(arrayOf(yield* this.value(subject, frame)));
    let [total = null] = yield* this.values(args, frame);
    const kept: Value[] = [];
    for (const [index, item] of items.entries()) {
      const given = [item, BigInt(index)];
      const result = yield* this.#apply(closure, name === "reduce" ? [total, ...given] : given, frame);
      if (name === "reduce") total = result ?? null;
      else if (name === "map") kept.push(result);
      else if (name === "filter") kept.push(...(booleanOf(result) ? [item] : []));
      else if (booleanOf(result) !== (name === "all")) return name === "find" ? item : result;
    }
    if (name === "map" || name === "filter") return kept;
    return name === "some" || name === "all" ? name === "all" : total;
  }

  *#call(call: NodeOf<"call">, frame: Frame): Running {
    const routine = this.#script.functions.get(signature(call.name, call.args.length));
    if (!routine) return yield* this.callNative(call, frame);
    return yield* this.#apply(routine, yield* this.values(call.args, frame), undefined);
  }

  *#apply({ parameters, body }: Routine, args: readonly Value[], outer: Frame | undefined): Running {
    try {
      return yield* this.value(body, this.#bind(parameters, args, outer));
    } catch (error) {
      if (error instanceof Jump) return error.value;
      throw error;
    }
  }

  #bind(names: readonly string[], values: readonly Value[], outer: Frame | undefined): Frame {
    const frame = new Frame(outer);
    names.forEach((name, index) => frame.names.set(name, copyOf(values[index], this.budget)));
    return frame;
  }
}

function* count(start: number, stop: number): Generator<bigint> {
  for (let value = BigInt(start); value < stop; value++) yield value;
}
