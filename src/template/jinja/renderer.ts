import { setOwn } from "../../core/json.js";
import { checkTextLength } from "../budget.js";
import { type BuiltinCall, arrange } from "../builtins/builtin.js";
import { TemplateFault } from "../fault.js";
import { Frame } from "../frame.js";
import { type Span, shifted } from "../labels/spans.js";
import { type Mapping, type Value, isMapping, itemsOf, textOf, wrongKind } from "../values.js";
import { JinjaEvaluator } from "./evaluator.js";
import type { Block, JinjaStatement, StatementOf } from "./syntax.js";

type Jump = "break" | "continue" | undefined;

const STEPS_PER_FRAME = 4;

/** Runs the statements of one template, once. */
export class Renderer extends JinjaEvaluator {
  #output = "";
  /** The labelled parts of the output. */
  #spans: Span<unknown>[] = [];
  /** What wrote the first character of the output that is not whitespace. */
  #opener: "template" | "data" | undefined;

  /** Reading the end of the output instead would copy all of it each time. */
  #endsWithMinus = false;

  override print(block: Block, frame: Frame = new Frame()): string {
    return this.output(block, frame).text;
  }

  /** `opensWithData` says that it starts with text from the scope, which the author did not write. */
  output(block: Block, frame: Frame = new Frame()): { text: string; opensWithData: boolean } {
    const outer = [this.#output, this.#spans, this.#opener] as const;
    [this.#output, this.#spans] = ["", []];
    this.#opener = undefined as "data" | undefined;
    this.#run(block, frame);
    const printed = { text: this.#output, opensWithData: this.#opener === "data" };
    this.budget.labels?.mark(printed.text, this.#spans);
    [this.#output, this.#spans, this.#opener] = outer;
    return printed;
  }

  #run(block: Block, frame: Frame): Jump {
    for (const statement of block) {
      try {
        this.budget.enter();
        const jump = this.#execute(statement, frame);
        this.budget.leave();
        if (jump) return jump;
      } catch (error) {
        throw error instanceof TemplateFault ? error.placed(statement.at) : error;
      }
    }
    return undefined;
  }

  #execute(statement: JinjaStatement, frame: Frame): Jump {
    switch (statement.kind) {
      case "text":
        this.#write(textOf(statement.text, this.budget));
        break;
      case "print": {
        const value = this.printed(statement.value, frame);
        const isData = typeof value === "string" && this.readsScope(statement.value, frame);
        if (this.#opener === undefined && isData && /\S/.test(value)) this.#opener = "data";
        this.#writeValue(value);
        break;
      }
      case "do":
        this.value(statement.value, frame);
        break;
      case "set":
        frame.bind(statement.target, this.bound(statement.target, statement.value, frame), this.budget);
        break;
      case "setKey":
        this.#setKey(statement, frame);
        break;
      case "macro":
        this.macros.set(statement.name, (call) => this.#expand(statement, call, frame));
        break;
      case "if":
        return this.#run(
          statement.branches.find(([test]) => this.holds(test, frame))?.[1] ?? statement.otherwise,
          frame,
        );
      case "for":
        return this.#loop(statement, frame);
      case "with": {
        const inner = this.#inside(frame);
        for (const [name, value] of statement.bindings) inner.names.set(name, this.bound(name, value, frame));
        return this.#run(statement.body, inner);
      }
      case "break":
      case "continue":
        return statement.kind;
    }
    return undefined;
  }

  #writeValue(value: Value): void {
    const text = textOf(value, this.budget);
    if (this.#endsWithMinus && /^-\.?\d/.test(text)) this.#separateSigns();
    const spans = this.budget.labels?.spansOf(text) ?? [];
    this.budget.spend(spans.length);
    for (const span of shifted(spans, this.#output.length)) this.#spans.push(span);
    this.#write(text);
  }

  /** `n-{{ -1 }} WHERE id = 7` must not lose the rest of its line to a comment. */
  #separateSigns(): void {
    if (!this.options.opensComment) return;
    this.budget.text(this.#output.length);
    if (this.options.opensComment(this.#output)) this.#write(" ");
  }

  #write(text: string): void {
    checkTextLength(this.#output.length + text.length);
    if (this.#opener === undefined && /\S/.test(text)) this.#opener = "template";
    this.#output += text;
    if (text !== "") this.#endsWithMinus = text.endsWith("-");
  }

  #inside(frame: Frame): Frame {
    this.budget.spend(STEPS_PER_FRAME);
    return new Frame(frame);
  }

  #setKey({ subject, key, value }: StatementOf<"setKey">, frame: Frame): void {
    const mapping = this.value(subject, frame);
    if (!isMapping(mapping)) throw wrongKind("a namespace", mapping);
    this.origins.checkChangeable(mapping);
    setOwn(mapping, key, this.value(value, frame));
  }

  #loop({ target, items, filter, body, otherwise }: StatementOf<"for">, frame: Frame): Jump {
    const frameFor = (item: Value): Frame => this.#inside(frame).bind(target, item, this.budget);
    const visited = itemsOf(this.inspected(items, frame), this.budget).filter(
      (item) => !filter || this.holds(filter, frameFor(item)),
    );
    for (const [index, item] of visited.entries()) {
      if (this.#run(body, frameFor(item).bind("loop", loopAt(index, visited), this.budget)) === "break") break;
    }
    return visited.length === 0 ? this.#run(otherwise, this.#inside(frame)) : undefined;
  }

  #expand({ parameters, body }: StatementOf<"macro">, call: BuiltinCall, home: Frame): string {
    const frame = this.#inside(home);
    this.budget.spend(parameters.length * (1 + call.keywords.length));
    const names = parameters.map(([name]) => name);
    const args = arrange(names, call);
    parameters.forEach(([name, fallback], index) => {
      frame.names.set(name, args[index] === undefined && fallback ? this.value(fallback, frame) : args[index]);
    });
    return this.print(body, frame);
  }
}

function loopAt(index: number, items: readonly Value[]): Mapping {
  const { length } = items;
  return {
    index: index + 1,
    index0: index,
    revindex: length - index,
    revindex0: length - index - 1,
    first: index === 0,
    last: index === length - 1,
    length,
    previtem: index === 0 ? undefined : items[index - 1],
    nextitem: items[index + 1],
  };
}
