import { TemplateFault } from "../fault.js";
import { tokenize } from "./lexer.js";
import { operators, subtract } from "./operators.js";
import { ExpressionParser, binary } from "./parse-expression.js";
import { outsideSubset } from "./subset.js";
import { type Node, type Routine, type Script, literal, signature } from "./syntax.js";

const ASSIGNMENTS = ["=", "+=", "-=", "*=", "/=", "%=", "**="];
/** Holds the value that a `switch` looks at. No script can spell it. */
const SWITCHED = "switched value";

export function parseScript(source: string): Script {
  return new Parser(tokenize(source)).script();
}

class Parser extends ExpressionParser {
  readonly #functions = new Map<string, Routine>();

  script(): Script {
    const body = this.#statements(0, () => this.cursor.peek().kind === "end");
    const [range] = this.strayRanges;
    if (range) throw outsideSubset("A range in this place", range.at);
    const method = this.methodCalls.find(({ name, args }) => this.#functions.has(signature(name, args.length - 1)));
    if (method) throw outsideSubset(`Calling the script's own \`${method.name}\` as a method`, method.at);
    return { body, functions: this.#functions, calls: this.calls, reads: [...this.reads] };
  }

  protected override compound(): Node | undefined {
    const { cursor } = this;
    const { at } = cursor.peek();
    const always = literal(true, at);
    if (cursor.sees("{")) return this.#block();
    if (cursor.accept("if")) return this.#if(at);
    if (cursor.accept("switch")) return this.#switch(at);
    if (cursor.accept("for")) return this.#for(at);
    if (cursor.accept("try")) return this.#try(at);
    if (cursor.accept("loop")) return { kind: "loop", before: always, body: this.#loopBody(), after: always, at };
    if (cursor.accept("while"))
      return { kind: "loop", before: this.expression(), body: this.#loopBody(), after: always, at };
    return cursor.accept("do") ? this.#do(at) : undefined;
  }

  #block(): Node {
    const { at } = this.cursor.peek();
    this.cursor.expect("{");
    const block = this.#statements(at, () => this.cursor.sees("}"));
    this.cursor.expect("}");
    return block;
  }

  #statements(at: number, isAtEnd: () => boolean): Node {
    const items: Node[] = [];
    this.declaring([], () => {
      while (!isAtEnd()) {
        if (this.cursor.accept(";") || this.#function()) continue;
        const compound = this.compound();
        items.push(compound ?? this.#statement());
        if (!compound && !isAtEnd()) this.cursor.expect(";");
      }
    });
    return { kind: "block", items, at };
  }

  #statement(): Node {
    const { cursor } = this;
    const { text, at } = cursor.peek();
    if (cursor.accept("let") || cursor.accept("const")) {
      const name = this.newName();
      const value = cursor.accept("=") ? this.expression() : literal(null, at);
      this.blocks.at(-1)?.set(name, text === "const");
      return { kind: "let", name, value, at };
    }
    const jump = (["return", "throw", "break", "continue"] as const).find((word) => cursor.accept(word));
    if (jump === undefined) return this.#assignment(this.expression());
    if ((jump === "break" || jump === "continue") && !this.isInLoop) {
      throw new TemplateFault(`\`${jump}\` must be inside a loop.`).placed(at);
    }
    const isBare = cursor.peek().kind === "end" || [";", "}", ","].some((symbol) => cursor.sees(symbol));
    return { kind: jump, value: isBare ? literal(null, at) : this.expression(), at };
  }

  #assignment(target: Node): Node {
    const { at } = this.cursor.peek();
    const symbol = ASSIGNMENTS.find((candidate) => this.cursor.accept(candidate));
    if (symbol === undefined) return target;
    if (target.kind !== "variable" && target.kind !== "member") {
      throw new TemplateFault("Only a variable, or a part of one, can be assigned to.").placed(at);
    }
    this.checkChangeable(target);
    return { kind: "assign", target, operator: operators[symbol.slice(0, -1)]?.[1], value: this.expression(), at };
  }

  #function(): boolean {
    const { at } = this.cursor.peek();
    if (!this.cursor.accept("fn")) return false;
    const outer = this.blocks;
    if (outer.length > 1) throw new TemplateFault("A function must be defined at the top level.").placed(at);
    const name = this.newName();
    this.cursor.expect("(");
    const parameters = this.cursor.listUntil(")", () => this.newName());
    [this.blocks, this.isInFunction] = [[], true];
    const body = this.declaring(parameters, () => this.#block());
    this.#functions.set(signature(name, parameters.length), { parameters, body });
    [this.blocks, this.isInFunction] = [outer, false];
    return true;
  }

  #if(at: number): Node {
    const branches: [Node, Node][] = [];
    do {
      branches.push([this.expression(), this.#block()]);
      if (!this.cursor.accept("else")) return { kind: "if", branches, otherwise: literal(null, at), at };
    } while (this.cursor.accept("if"));
    return { kind: "if", branches, otherwise: this.#block(), at };
  }

  /** Becomes a variable and a chain of `if`. */
  #switch(at: number): Node {
    const { cursor } = this;
    const value = this.expression();
    const branches: [Node, Node][] = [];
    cursor.expect("{");
    while (!cursor.accept("}")) {
      let test = cursor.accept("_") ? literal(true, at) : this.#pattern();
      while (cursor.accept("|")) test = binary("||", test, this.#pattern(), at);
      if (cursor.accept("if")) test = binary("&&", test, this.expression(), at);
      cursor.expect("=>");
      const block = cursor.sees("{") ? this.#block() : undefined;
      branches.push([test, block ?? this.declaring([], () => this.#statement())]);
      if (!cursor.accept(",") && !block && !cursor.sees("}")) throw cursor.unexpected("`,` or `}`");
    }
    const choice: Node = { kind: "if", branches, otherwise: literal(null, at), at };
    return { kind: "block", items: [{ kind: "let", name: SWITCHED, value, at }, choice], at };
  }

  #pattern(): Node {
    const { at } = this.cursor.peek();
    const constant = (): Node =>
      this.cursor.accept("-")
        ? { kind: "binary", operator: subtract, left: literal(0n, at), right: this.primary(), at }
        : this.primary();
    const switched: Node = { kind: "variable", name: SWITCHED, at };
    const first = this.cursor.budget.nested(constant);
    const range = ["..", "..="].find((symbol) => this.cursor.accept(symbol));
    return range
      ? binary("in", switched, binary(range, first, this.cursor.budget.nested(constant), at), at)
      : binary("==", switched, first, at);
  }

  #loopBody(): Node {
    return this.inLoop(true, () => this.#block());
  }

  #do(at: number): Node {
    const body = this.#loopBody();
    const isUntil = this.cursor.accept("until");
    if (!isUntil) this.cursor.expect("while");
    const test = this.expression();
    const after: Node = isUntil ? { kind: "not", value: test, at } : test;
    return { kind: "loop", before: literal(true, at), body, after, at };
  }

  #for(at: number): Node {
    const names = this.cursor.accept("(") ? this.cursor.listUntil(")", () => this.newName()) : [this.newName()];
    this.cursor.expect("in");
    const items = this.expressionOrRange();
    const body = this.declaring(names, () => this.#loopBody());
    return { kind: "for", names, items, body, at };
  }

  #try(at: number): Node {
    const body = this.#block();
    this.cursor.expect("catch");
    const names = this.cursor.accept("(") ? this.cursor.listUntil(")", () => this.newName()) : [];
    return { kind: "try", body, names, handler: this.declaring(names, () => this.#block()), at };
  }
}
