import { type Json, type JsonObject, mapValues } from "../../core/json.js";
import { didYouMean } from "../../core/suggest.js";
import { type Outcome, failure } from "../../engine/machine/outcome.js";
import type { Body, Playbook, Step, Task } from "../../engine/playbook/model.js";
import type { Tool } from "../../engine/tools/tool.js";
import { matches, show } from "./compare.js";
import type { StubReply } from "./file.js";
import { Replies } from "./replies.js";

const CREDENTIAL_FIELDS = ["auth", "credential"];

/**
 * Replaces the tools of the steps and tasks that a case names: `STEP`, `STEP.TASK`, or either after `PATH:` for a
 * child playbook. Templates are still rendered, and loops, rules and arcs still apply.
 */
export class Stubs {
  /** By stub, the rendered fields and input of each call. */
  readonly calls: Record<string, JsonObject[]>;
  readonly unanswered = new Set<string>();
  readonly tools: Tool[];
  /** Every name that the playbooks read so far offer. */
  readonly #names = new Set<string>();
  readonly #paths = new Set<string>();
  /** The `path` of each of their `playbook` tasks, as written. */
  readonly #childPaths = new Set<Json | undefined>();

  constructor(private readonly written: Readonly<Record<string, readonly StubReply[]>>) {
    this.calls = mapValues(written, () => []);
    this.tools = Object.entries(written).map(([name, given]) => {
      const replies = new Replies(given);
      return {
        kind: kindOf(name),
        run: ({ fields, input }) => Promise.resolve(this.#answer(name, replies, { ...fields, input })),
      };
    });
  }

  /** The first playbook that it is given is the one under test. */
  apply(playbook: Playbook): Playbook {
    const [tested = playbook.path] = this.#paths;
    this.#paths.add(playbook.path);
    const prefix = playbook.path === tested ? "" : `${playbook.path}:`;
    return { ...playbook, steps: playbook.steps.map((step) => this.#inStep(step, prefix + step.name)) };
  }

  /** The stubs that name nothing, each with a hint. While a child playbook is unread, a name may be one of its own. */
  unknown(): [name: string, hint: string][] {
    const areLiteral = [...this.#childPaths].every((path) => typeof path === "string" && !path.includes("{"));
    const allRead = areLiteral && this.#paths.size > this.#childPaths.size;
    const isJudged = (name: string): boolean =>
      allRead || !name.includes(":") || this.#paths.has(name.replace(/:[^:]*$/, ""));
    return Object.keys(this.written)
      .filter((name) => isJudged(name) && !this.#names.has(name))
      .map((name) => [name, didYouMean(name, [...this.#names]) ?? "Write STEP, STEP.TASK or CHILD_PATH:STEP."]);
  }

  #inStep(step: Step, name: string): Step {
    const { loop, body } = step;
    const [lone] = body.pipeline ? [] : body.tasks;
    const whole: Task = lone ?? { label: step.name, kind: "noop", fields: {}, input: {}, set: {}, rules: [] };
    const inner = this.#inBody(body, name);
    const stubbed = this.#stub(whole, name);
    const claim = loop?.mode === "cursor" && { ...loop, claim: this.#stub(loop.claim, `${name}.claim`) ?? loop.claim };
    return { ...step, ...(claim && { loop: claim }), body: stubbed ? { pipeline: false, tasks: [stubbed] } : inner };
  }

  #inBody(body: Body, step: string): Body {
    const inTask = (task: Task): Task => {
      if (task.kind === "playbook") this.#childPaths.add(task.fields.path);
      const nested = task.nested && { ...task.nested, body: this.#inBody(task.nested.body, step) };
      return this.#stub(task, `${step}.${task.label}`) ?? { ...task, ...(nested && { nested }) };
    };
    return { ...body, tasks: body.tasks.map(inTask) };
  }

  #stub({ nested: _, ...task }: Task, name: string): Task | undefined {
    this.#names.add(name);
    if (!Object.hasOwn(this.written, name)) return undefined;
    const fields = Object.entries(task.fields).filter(([key]) => !CREDENTIAL_FIELDS.includes(key));
    return { ...task, kind: kindOf(name), fields: Object.fromEntries(fields) };
  }

  #answer(name: string, replies: Replies<StubReply>, call: JsonObject): Outcome {
    this.calls[name]?.push(call);
    const reply = replies.take(({ when = {} }) => matches(when, call));
    if (!reply) {
      const message = `The stub \`${name}\` has no reply for the call ${show(call)}.`;
      this.unanswered.add(message);
      return { status: "error", data: null, hard: true, error: failure("unknown", "STUB", message) };
    }
    const { result: data = null, error } = reply;
    if (!error) return { status: "success", data };
    return { status: "error", data, hard: error.hard, error: failure(error.kind, error.code, error.message) };
  }
}

function kindOf(name: string): string {
  return `stub ${name}`;
}
