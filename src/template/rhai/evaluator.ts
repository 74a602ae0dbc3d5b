import { KeywardError } from "../../core/errors.js";
import { type Json, own } from "../../core/json.js";
import { sliceOf } from "../access.js";
import type { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";
import { Frame } from "../frame.js";
import { numberOf } from "../numbers.js";
import { joinTexts } from "../strings.js";
import type { Scope } from "../types.js";
import { type Value, isNumber } from "../values.js";
import { library, rewritingFunctions } from "./library.js";
import { add, readMember, writeMember } from "./operators.js";
import type { Node, NodeOf } from "./syntax.js";
import { asJson, booleanOf, copyOf, display, fromJson, integerOf, unwrapped } from "./values.js";

/** A call of one of the host's functions. */
export interface HostCall {
  readonly name: string;
  readonly args: readonly Json[];
}

/** A running script yields its calls to the host, and now and then nothing, so that the host can do other work. */
export type Running<Result = Value> = Generator<HostCall | undefined, Result, Json | undefined>;

/** Somewhere that a value can be read from and written to. */
interface Place {
  readonly value: Value;
  write(value: Value): void;
}

/** Evaluates what has no control flow of its own. The rest is left to `Interpreter`. */
export abstract class RhaiEvaluator {
  /** The host's variables, copied in on first use, so that a script may change them and the host never sees it. */
  protected readonly globals = new Frame();

  constructor(
    private readonly scope: Scope,
    protected readonly budget: Budget,
  ) {}

  protected abstract value(node: Node, frame: Frame): Running;

  protected *values(nodes: readonly Node[], frame: Frame): Running<Value[]> {
    const values: Value[] = [];
    for (const node of nodes) values.push(yield* this.value(node, frame));
    return values;
  }

  protected *holds(node: Node, frame: Frame): Running<boolean> {
    return booleanOf(yield* this.value(node, frame));
  }

  protected holderOf(name: string, frame: Frame): Frame {
    const holder = frame.holding(name);
    if (holder) return holder;
    const value = own(this.scope, name);
    if (value === undefined)
      throw new TemplateFault(`The variable \`${name}\` is not defined.`, "Declare it with `let`.");
    this.globals.names.set(name, fromJson(value, this.budget));
    return this.globals;
  }

  protected *bounds(range: NodeOf<"range">, frame: Frame): Running<[start: number, stop: number]> {
    const start = integerOf(yield* this.value(range.left, frame));
    return [start, integerOf(yield* this.value(range.right, frame)) + Number(range.inclusive)];
  }

  protected *simple(node: Node, frame: Frame): Running {
    const { budget } = this;
    switch (node.kind) {
      case "array":
        return yield* this.values(node.items, frame);
      case "map": {
        const values = yield* this.values(
          node.entries.map(([, value]) => value),
          frame,
        );
        return Object.fromEntries(node.entries.map(([key], index) => [key, values[index]]));
      }
      case "interpolation": {
        const texts = (yield* this.values(node.items, frame)).map((item) => display(item, budget));
        return joinTexts(texts, "", budget);
      }
      case "member":
        return (yield* this.#place(node, frame)).value;
      case "not":
        return !(yield* this.holds(node.value, frame));
      case "binary": {
        const left = unwrapped(yield* this.value(node.left, frame), budget);
        return node.operator(left, unwrapped(yield* this.value(node.right, frame), budget, left), budget);
      }
      case "lazy": {
        const left = yield* this.value(node.left, frame);
        if (node.symbol === "??") return left ?? (yield* this.value(node.right, frame));
        return booleanOf(left) === (node.symbol === "||") ? left : yield* this.holds(node.right, frame);
      }
      case "within": {
        const value = yield* this.value(node.value, frame);
        const [start, stop] = yield* this.bounds(node.range, frame);
        return isNumber(value) && numberOf(value) >= start && numberOf(value) < stop;
      }
      case "let":
        frame.names.set(node.name, copyOf(yield* this.value(node.value, frame), budget));
        return null;
      case "assign":
        return yield* this.#assign(node, frame);
      default:
        throw new KeywardError("internal", `The Rhai interpreter met a stray ${node.kind}.`);
    }
  }

  /** Calls the library or, for any other name, the host. */
  protected *callNative({ name, args: [firstNode, ...restNodes], optional }: NodeOf<"call">, frame: Frame): Running {
    const first = firstNode && (yield* this.#place(firstNode, frame));
    if (optional && first?.value === null) return null;
    const rest = yield* this.values(restNodes, frame);
    const native = own(library, name)?.[1];
    if (!native) {
      const args = (first ? [first.value, ...rest] : []).map((value) => asJson(value, this.budget));
      const reply = yield { name, args };
      if (typeof reply === "string") this.budget.text(reply.length);
      return fromJson(reply, this.budget);
    }
    const result = native(this.budget, unwrapped(first?.value, this.budget, rest[0]), ...rest) ?? null;
    if (!Object.hasOwn(rewritingFunctions, name)) return result;
    first?.write(result);
    return null;
  }

  *#assign({ target, operator, value: source }: NodeOf<"assign">, frame: Frame): Running {
    const value = copyOf(yield* this.value(source, frame), this.budget);
    const place = yield* this.#place(target, frame);
    if (Array.isArray(place.value) && operator === add) {
      for (const item of Array.isArray(value) ? value : [value]) place.value.push(item);
    } else {
      place.write(operator ? operator(place.value, value, this.budget) : value);
    }
    return null;
  }

  *#place(node: Node, frame: Frame): Running<Place> {
    if (node.kind === "variable") {
      const { names } = this.holderOf(node.name, frame);
      return { value: names.get(node.name), write: (value) => names.set(node.name, value) };
    }
    if (node.kind !== "member") return temporary(yield* this.value(node, frame));
    const subject = yield* this.value(node.subject, frame);
    if (node.optional && subject === null) return temporary(null);
    if (node.key.kind === "range")
      return temporary(sliceOf(subject, yield* this.bounds(node.key, frame), this.budget) ?? null);
    const key = yield* this.value(node.key, frame);
    return {
      value: readMember(unwrapped(subject, this.budget, key), key, this.budget),
      write: (value) => writeMember(subject, key, value, this.budget),
    };
  }
}

function temporary(value: Value): Place {
  return { value, write: () => undefined };
}
