import type { Value } from "../values.js";
import type { RhaiOperator } from "./operators.js";

/** In Rhai every statement has a value, so one type serves for statements and expressions. */
export type Node = { readonly at: number } & (
  | { readonly kind: "literal"; readonly value: Value }
  | { readonly kind: "variable"; readonly name: string }
  | { readonly kind: "array" | "interpolation" | "block"; readonly items: readonly Node[] }
  | { readonly kind: "map"; readonly entries: readonly (readonly [string, Node])[] }
  | { readonly kind: "member"; readonly subject: Node; readonly key: Node; readonly optional: boolean }
  | { readonly kind: "not" | "return" | "throw" | "break" | "continue"; readonly value: Node }
  | { readonly kind: "binary"; readonly operator: RhaiOperator; readonly left: Node; readonly right: Node }
  | { readonly kind: "lazy"; readonly symbol: string; readonly left: Node; readonly right: Node }
  | Range
  | { readonly kind: "within"; readonly value: Node; readonly range: Range }
  | { readonly kind: "call"; readonly name: string; readonly args: readonly Node[]; readonly optional: boolean }
  /** An array method that takes a closure. `args` are those besides the array and the closure. */
  | {
      readonly kind: "iterate";
      readonly name: string;
      readonly subject: Node;
      readonly closure: Routine;
      readonly args: readonly Node[];
    }
  | { readonly kind: "let"; readonly name: string; readonly value: Node }
  | {
      readonly kind: "assign";
      readonly target: Node;
      readonly operator: RhaiOperator | undefined;
      readonly value: Node;
    }
  | { readonly kind: "if"; readonly branches: readonly (readonly [test: Node, body: Node])[]; readonly otherwise: Node }
  | { readonly kind: "loop"; readonly before: Node; readonly body: Node; readonly after: Node }
  | { readonly kind: "for"; readonly names: readonly string[]; readonly items: Node; readonly body: Node }
  | { readonly kind: "try"; readonly body: Node; readonly names: readonly string[]; readonly handler: Node }
);

export type NodeOf<Kind extends Node["kind"]> = Extract<Node, { readonly kind: Kind }>;

/** A function or closure. */
export interface Routine {
  readonly parameters: readonly string[];
  readonly body: Node;
}

export interface Script {
  readonly body: Node;
  /** By `signature`, since functions may be overloaded by their number of parameters. */
  readonly functions: ReadonlyMap<string, Routine>;
  /** Every call, for checking against the host's functions. */
  readonly calls: readonly NodeOf<"call">[];
  /** The variables that it reads and does not declare. */
  readonly reads: readonly string[];
}

export function signature(name: string, arity: number): string {
  return `${name}/${arity}`;
}

export function literal(value: Value, at: number): Node {
  return { kind: "literal", value, at };
}

interface Range {
  readonly kind: "range";
  readonly inclusive: boolean;
  readonly left: Node;
  readonly right: Node;
  readonly at: number;
}
