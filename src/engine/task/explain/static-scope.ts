import { type Json, type JsonObject, isObject } from "../../../core/json.js";
import { needsOf, renderValue } from "../../../template/index.js";
import type { Needs, Scope } from "../../../template/types.js";
import type { Body, Playbook, Step, Task } from "../../playbook/model.js";

/** The engine's own names whose values depend on the run. */
const RUN_ROOTS = `steps vars env job execution_id catalog_id input iter loop_index _index _total _prev _task _attempt idempotency_key`;

/** What can be known of a playbook's names before it runs. */
export class StaticScope {
  private constructor(
    readonly scope: Scope,
    private readonly unknown: ReadonlySet<string>,
  ) {}

  /** A workload key is known unless some part of the playbook binds the same name. */
  static of(playbook: Playbook, workload: JsonObject): StaticScope {
    const bound = playbook.steps.flatMap(namesBoundBy).map((name) => name.replace(/^(ctx|iter|step)\./, ""));
    const roots = RUN_ROOTS.split(" ").filter((name) => !Object.hasOwn(workload, name));
    return new StaticScope({ ...workload, workload, ctx: workload }, new Set([...roots, ...bound]));
  }

  /** The names as a tool's fields see them, under this input. */
  under(input: JsonObject | string): StaticScope {
    if (!isObject(input)) return new StaticScope({}, new Set([...this.unknown, ...Object.keys(this.scope)]));
    const scope = { ...this.scope };
    const unknown = new Set(this.unknown);
    for (const [name, written] of Object.entries(input)) {
      scope[name] = this.render(written);
      if (scope[name] === undefined) unknown.add(name);
      else unknown.delete(name);
    }
    return new StaticScope(scope, unknown);
  }

  /** Whether all that these paths read, the keychain aside, is known. */
  knows({ paths }: Needs): boolean {
    return paths.every(([root, key]) => !this.unknown.has(root === "ctx" ? (key ?? "steps") : root));
  }

  /** Undefined when the value depends on the run, or on a secret. */
  render(value: Json): Json | undefined {
    const needs = needsOf(value);
    const isSecret = needs.calls.length > 0 || needs.paths.some(([root]) => root === "keychain");
    return isSecret || !this.knows(needs) ? undefined : renderValue(value, this.scope, { keepText: true });
  }
}

/** Every task that a step can run, nested ones and a cursor's claim included. */
export function tasksOf({ loop, body }: Step): Task[] {
  return [...(loop?.mode === "cursor" ? [loop.claim] : []), ...flatten(body)];
}

function flatten({ tasks }: Body): Task[] {
  return tasks.flatMap((task) => [task, ...(task.nested ? flatten(task.nested.body) : [])]);
}

function namesBoundBy(step: Step): string[] {
  const tasks = tasksOf(step);
  const blocks = [
    step.set,
    ...step.arcs.flatMap(({ set, args }) => [set, args]),
    ...tasks.flatMap(({ set, rules }) => [set, ...rules.map((rule) => rule.set)]),
  ];
  return [
    step.name,
    ...(step.loop ? [step.loop.iterator] : []),
    ...(step.body.pipeline ? tasks.map(({ label }) => label) : []),
    ...tasks.flatMap(({ nested }) => nested?.each?.element ?? []),
    ...blocks.flatMap((block) => Object.keys(block)),
  ];
}
