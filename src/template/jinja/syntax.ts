import type { Builtin } from "../builtins/builtin.js";
import type { BindingTarget } from "../frame.js";
import type { Value } from "../values.js";
import type { JinjaOperator } from "./operators.js";

export interface Arguments {
  readonly positional: readonly Expression[];
  readonly keywords: readonly (readonly [string, Expression])[];
}

export type Expression = { readonly at: number } & (
  | { readonly kind: "literal"; readonly value: Value }
  | { readonly kind: "name"; readonly name: string }
  | { readonly kind: "list"; readonly items: readonly Expression[] }
  | { readonly kind: "mapping"; readonly entries: readonly (readonly [Expression, Expression])[] }
  | { readonly kind: "member"; readonly subject: Expression; readonly key: Expression }
  | { readonly kind: "slice"; readonly subject: Expression; readonly bounds: readonly Expression[] }
  | { readonly kind: "not"; readonly subject: Expression }
  | { readonly kind: "and" | "or"; readonly left: Expression; readonly right: Expression }
  | { readonly kind: "binary"; readonly operator: JinjaOperator; readonly left: Expression; readonly right: Expression }
  | {
      readonly kind: "comparison";
      readonly first: Expression;
      readonly rest: readonly (readonly [JinjaOperator, Expression])[];
    }
  | { readonly kind: "choice"; readonly test: Expression; readonly then: Expression; readonly otherwise?: Expression }
  /** A filter or a test. */
  | {
      readonly kind: "filter";
      readonly name: string;
      readonly builtin: Builtin;
      readonly subject: Expression;
      readonly args: Arguments;
    }
  | { readonly kind: "method"; readonly name: string; readonly subject: Expression; readonly args: Arguments }
  | { readonly kind: "call"; readonly name: string; readonly args: Arguments }
  /** The text that a block prints. */
  | { readonly kind: "capture"; readonly body: Block }
);

export type ExpressionOf<Kind extends Expression["kind"]> = Extract<Expression, { kind: Kind }>;

export type JinjaStatement = { readonly at: number } & (
  | { readonly kind: "text"; readonly text: string }
  | { readonly kind: "print" | "do"; readonly value: Expression }
  | { readonly kind: "if"; readonly branches: readonly (readonly [Expression, Block])[]; readonly otherwise: Block }
  | {
      readonly kind: "for";
      readonly target: BindingTarget;
      readonly items: Expression;
      readonly filter?: Expression;
      readonly body: Block;
      readonly otherwise: Block;
    }
  | { readonly kind: "set"; readonly target: BindingTarget; readonly value: Expression }
  | { readonly kind: "setKey"; readonly subject: Expression; readonly key: string; readonly value: Expression }
  | { readonly kind: "with"; readonly bindings: readonly (readonly [string, Expression])[]; readonly body: Block }
  | {
      readonly kind: "macro";
      readonly name: string;
      readonly parameters: readonly (readonly [string, Expression?])[];
      readonly body: Block;
    }
  | { readonly kind: "break" | "continue" }
);

export type StatementOf<Kind extends JinjaStatement["kind"]> = Extract<JinjaStatement, { kind: Kind }>;

export type Block = readonly JinjaStatement[];

export interface Template {
  readonly body: Block;
  /** Set when the template is one `{{ expression }}` with only whitespace around it. */
  readonly whole: Expression | undefined;
}
