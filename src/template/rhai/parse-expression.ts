import { own } from "../../core/json.js";
import { TemplateFault } from "../fault.js";
import { type TokenCursor, numberIn } from "../tokens.js";
import { changingFunctions, rewritingFunctions } from "./library.js";
import { add, operators, subtract } from "./operators.js";
import { checkInSubset, outsideSubset } from "./subset.js";
import { type Node, type NodeOf, type Routine, literal } from "./syntax.js";
import { checkedInteger, floatOf } from "./values.js";

const CLOSURE_METHODS = new Set(["map", "filter", "reduce", "some", "all", "find"]);
const KEYWORDS = new Set(
  "let const fn if else switch while loop do until for in break continue return throw try catch true false".split(" "),
);

/** The variables declared in one block, each with whether it is a constant. */
type Declarations = Map<string, boolean>;

/** Parses expressions, and keeps track of names. What needs statements is left to `Parser`. */
export abstract class ExpressionParser {
  protected readonly calls: NodeOf<"call">[] = [];
  protected readonly methodCalls: NodeOf<"call">[] = [];
  protected readonly reads = new Set<string>();
  /** A range is allowed only in a `for`, after `in` or as a slice. */
  protected readonly strayRanges = new Set<Node>();
  protected blocks: Declarations[] = [];
  protected isInFunction = false;
  protected isInLoop = false;

  constructor(protected readonly cursor: TokenCursor) {}

  /** A block, `if`, `switch` or loop, if one comes next. */
  protected abstract compound(): Node | undefined;

  protected expression(floor: number = 0): Node {
    this.cursor.budget.enter();
    let left = this.#unary();
    for (;;) {
      const token = this.cursor.peek();
      const [precedence = 0] = own(operators, token.text) ?? [];
      checkInSubset(token);
      if (precedence <= floor || !this.cursor.accept(token.text)) break;
      const rightFloor = token.text === "**" ? precedence - 1 : precedence;
      const right = token.text.endsWith("in") ? this.expressionOrRange(rightFloor) : this.expression(rightFloor);
      left = binary(token.text, left, right, token.at);
      if (left.kind === "range") this.strayRanges.add(left);
    }
    this.cursor.budget.leave();
    return left;
  }

  protected expressionOrRange(floor: number = 0): Node {
    const node = this.expression(floor);
    this.strayRanges.delete(node);
    return node;
  }

  protected newName(): string {
    checkInSubset(this.cursor.peek());
    if (KEYWORDS.has(this.cursor.peek().text)) throw this.cursor.unexpected("a name");
    return this.cursor.name();
  }

  protected declaring<T>(names: readonly string[], parse: () => T): T {
    this.blocks.push(new Map(names.map((name) => [name, false])));
    const result = this.cursor.budget.nested(parse);
    this.blocks.pop();
    return result;
  }

  protected inLoop(isInLoop: boolean, parse: () => Node): Node {
    const outer = this.isInLoop;
    this.isInLoop = isInLoop;
    const node = parse();
    this.isInLoop = outer;
    return node;
  }

  protected checkChangeable(target: Node): void {
    let root = target;
    while (root.kind === "member") root = root.subject;
    if (root.kind === "variable" && this.#declaration(root.name)) {
      throw new TemplateFault(`\`${root.name}\` is a constant.`, "Declare it with `let`.").placed(root.at);
    }
  }

  protected primary(): Node {
    const { cursor } = this;
    const { kind, text, at } = cursor.peek();
    if (kind === "string") return literal(cursor.next().text, at);
    if (kind === "number") {
      const number = numberIn(cursor.next());
      return literal(/^[\d_]+[.e]/i.test(text) ? floatOf(number) : checkedInteger(BigInt(String(number))), at);
    }
    if (cursor.accept("true") || cursor.accept("false")) return literal(text === "true", at);
    if (cursor.accept("[")) return { kind: "array", items: cursor.listUntil("]", () => this.expression()), at };
    if (cursor.accept("#{")) return { kind: "map", entries: cursor.listUntil("}", () => this.#entry()), at };
    if (cursor.accept("`")) return this.#interpolation(at);
    if (cursor.sees("|") || cursor.sees("||")) throw outsideSubset("A closure in this place", at);
    if (!cursor.accept("(")) return this.compound() ?? this.#named();
    const inner = cursor.sees(")") ? literal(null, at) : this.expression();
    cursor.expect(")");
    return inner;
  }

  #declaration(name: string): boolean | undefined {
    return this.blocks.findLast((block) => block.has(name))?.get(name);
  }

  #unary(): Node {
    const { text, at } = this.cursor.peek();
    if (!["!", "-", "+"].some((symbol) => this.cursor.accept(symbol))) return this.#postfix(this.primary());
    const value = this.cursor.budget.nested(() => this.#unary());
    if (text === "!") return { kind: "not", value, at };
    return { kind: "binary", operator: text === "-" ? subtract : add, left: literal(0n, at), right: value, at };
  }

  #postfix(start: Node): Node {
    const { cursor } = this;
    for (let subject = start; ;) {
      const { text, at } = cursor.peek();
      const optional = text.startsWith("?");
      if (cursor.accept("[") || cursor.accept("?[")) {
        subject = { kind: "member", subject, key: this.expressionOrRange(), optional, at };
        cursor.expect("]");
      } else if (cursor.accept(".") || cursor.accept("?.")) {
        const name = cursor.name();
        subject = cursor.accept("(")
          ? this.#method(name, subject, optional, at)
          : { kind: "member", subject, key: literal(name, at), optional, at };
      } else {
        return subject;
      }
    }
  }

  #method(name: string, subject: Node, optional: boolean, at: number): Node {
    if (!CLOSURE_METHODS.has(name)) {
      const call = this.#call(name, [subject], optional, at);
      this.methodCalls.push(call);
      return call;
    }
    const closure = this.#closure();
    const args = name === "reduce" && this.cursor.accept(",") ? [this.expression()] : [];
    this.cursor.expect(")");
    return { kind: "iterate", name, subject, closure, args, at };
  }

  #closure(): Routine {
    if (!this.cursor.accept("|")) throw this.cursor.unexpected("a closure such as `|item| item > 0`");
    const parameters = this.cursor.listUntil("|", () => this.newName());
    return { parameters, body: this.declaring(parameters, () => this.inLoop(false, () => this.expression())) };
  }

  #call(name: string, leading: readonly Node[], optional: boolean, at: number): NodeOf<"call"> {
    const args = [...leading, ...this.cursor.listUntil(")", () => this.expression())];
    if (args[0] && (Object.hasOwn(changingFunctions, name) || Object.hasOwn(rewritingFunctions, name)))
      this.checkChangeable(args[0]);
    const call = { kind: "call" as const, name, args, optional, at };
    this.calls.push(call);
    return call;
  }

  #named(): Node {
    const { kind, text, at } = this.cursor.peek();
    checkInSubset(this.cursor.peek());
    if (kind !== "name" || KEYWORDS.has(text)) throw this.cursor.unexpected("an expression");
    const name = this.cursor.name();
    if (this.cursor.accept("(")) return this.#call(name, [], false, at);
    if (this.#declaration(name) !== undefined) return { kind: "variable", name, at };
    if (this.isInFunction) {
      throw new TemplateFault(
        `A function cannot see \`${name}\`, which is not its own.`,
        "Pass it as an argument.",
      ).placed(at);
    }
    this.reads.add(name);
    return { kind: "variable", name, at };
  }

  #entry(): [string, Node] {
    const key = this.cursor.peek().kind === "string" ? this.cursor.next().text : this.cursor.name();
    this.cursor.expect(":");
    return [key, this.expression()];
  }

  #interpolation(at: number): Node {
    const items: Node[] = [];
    while (!this.cursor.accept("`")) items.push(this.primary());
    return { kind: "interpolation", items, at };
  }
}

export function binary(symbol: string, left: Node, right: Node, at: number): Node {
  if (symbol.startsWith("..")) return { kind: "range", inclusive: symbol === "..=", left, right, at };
  if (symbol.endsWith("in") && right.kind === "range") {
    const within: Node = { kind: "within", value: left, range: right, at };
    return symbol === "in" ? within : { kind: "not", value: within, at };
  }
  const operator = operators[symbol]?.[1];
  return operator ? { kind: "binary", operator, left, right, at } : { kind: "lazy", symbol, left, right, at };
}
