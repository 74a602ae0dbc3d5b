import { own } from "../../core/json.js";
import { type UndefinedPolicy, type UndefinedUse, VARIABLE_ROOTS } from "../../template/types.js";
import type { Ref, Refs } from "../machine/protocol.js";
import { type Step, variableOf } from "../playbook/model.js";
import type { Execution } from "./execution.js";
import { marksGap } from "./gap-paths.js";
import type { ScopeContext } from "./scope.js";

/** Ends the reference of a variable that was made from an undefined value. */
export const INCOMPLETE = ".incomplete";

const SUGGESTED_ROOTS = ["workload", "execution_id", "idempotency_key"];

/** What a template at this place can say about a name that is undefined. It refuses nothing. */
export function undefinedPolicy(
  { definition: { playbook }, defaultGaps }: Pick<Execution, "definition" | "defaultGaps">,
  from: ScopeContext,
  note: UndefinedPolicy["note"],
): UndefinedPolicy {
  const { names, locals, roots = {}, vars = {}, written } = from;
  const iterators = locals.items.map(({ iterator }) => iterator);
  // In the order in which a bare name is looked for.
  const bareVariables = [
    written?.iter,
    locals.iter,
    written?.labels,
    locals.labels,
    locals.args,
    written?.ctx,
    locals.ctx,
    names.variables,
  ].filter((layer) => layer !== undefined);
  const variables = [...bareVariables, vars, names.vars];
  return {
    note,
    names: () => [
      ...iterators,
      ...[playbook.workload, ...variables, roots].flatMap((layer) => Object.keys(layer)),
      // A step or task that has not run is undefined, and its name is no misspelling of another.
      ...playbook.steps.flatMap(({ name, body }) =>
        name === from.step ? [name, ...body.tasks.map(({ label }) => label)] : name,
      ),
      // Nor is a variable that has yet to be set.
      ...playbook.steps.flatMap(variablesOf),
      ...SUGGESTED_ROOTS,
    ],
    isIncomplete: (name) => refIn(variables, name)?.endsWith(INCOMPLETE) === true && !iterators.includes(name),
    hasGap(path) {
      const [root = "", ...rest] = path;
      if (root === "workload") return defaultGaps.has(path);
      const [name = "", ...below] = VARIABLE_ROOTS.includes(root) ? rest : path;
      if (root === "vars") {
        const ref = own(vars, name) ?? own(names.vars, name);
        return ref === undefined ? defaultGaps.has(path) : marksGap(ref, below);
      }
      const item = locals.items.findLast(({ iterator }) => iterator === name);
      if (item) return marksGap(item.items.ref, [item.index, ...below]);
      const ref = refIn(bareVariables, name);
      if (ref !== undefined) return marksGap(ref, below);
      return !Object.hasOwn(names.results, name) && defaultGaps.has(["workload", name, ...below]);
    },
  };
}

function refIn(layers: readonly Refs[], name: string): Ref | undefined {
  return layers.map((layer) => own(layer, name)).find(Boolean);
}

function variablesOf({ set, arcs, body }: Step): string[] {
  const ofTasks = body.tasks.flatMap((task) => [task.set, ...task.rules.map((rule) => rule.set)]);
  const keys = [set, ...arcs.map((arc) => arc.set), ...ofTasks].flatMap((block) => Object.keys(block));
  return keys.map(variableOf);
}

/** Undefined for a test of a name that resembles no other, as that is how authors ask whether it exists. */
export function warningOf({ message, meant, tested, hint }: UndefinedUse): string | undefined {
  if (hint !== undefined) return `${message} ${hint}`;
  if (meant !== undefined) return `${message} Did you mean \`${meant}\`?`;
  return tested ? undefined : `${message} If it may be absent, give it a \`default\`.`;
}
