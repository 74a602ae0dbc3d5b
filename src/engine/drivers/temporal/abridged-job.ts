import type { Locals } from "../../machine/protocol.js";
import type { NameScope, TaskJob } from "./protocol.js";

// A job carries every name that its templates could read, so a long playbook's jobs would grow with it. Instead a
// worker now and then stores the names, and later jobs carry only those that differ from that copy.

/** The records of names that grow. */
export type Layers = Readonly<Record<string, Readonly<Record<string, unknown>>>>;

export function layersOf({ command, names }: TaskJob, scope: NameScope): Layers | undefined {
  if (scope === "shared") return { results: names.results, variables: names.variables, vars: names.vars };
  const asked = command.type === "evaluate" ? command.question : command;
  if (!("location" in asked)) return undefined;
  const { labels, iter, ctx } = asked.location.locals;
  return { labels, iter, ctx };
}

export function withLayers(job: TaskJob, scope: NameScope, layers: Layers): TaskJob {
  if (scope === "shared") return { ...job, names: { ...job.names, ...layers } };
  const replaced = <T extends object>(asked: T): T => {
    const { location } = asked as { location: { locals: Locals } };
    return { ...asked, location: { ...location, locals: { ...location.locals, ...layers } } };
  };
  const { command } = job;
  return {
    ...job,
    command: command.type === "evaluate" ? { ...command, question: replaced(command.question) } : replaced(command),
  };
}
