import { isDeepStrictEqual } from "node:util";
import type { Author, Caller, Identity } from "../../../core/caller.js";
import { KeywardError } from "../../../core/errors.js";
import { own } from "../../../core/json.js";
import { authorsOf } from "../authors.js";
import { boundByStarters } from "../call/earlier-starters.js";
import type { Definition, ParentContext } from "../definition.js";
import type { Execution } from "../execution.js";
import type { Runtime } from "../runtime.js";
import { workloadOf } from "../scope.js";
import { boundsOf } from "../secret-set.js";

/**
 * Whose grants a retry has: only what both its retrier and all who started it before may read.
 * The operator has every grant, so theirs leaves the starter as it was.
 */
export function startersOf(
  runtime: Runtime,
  { id, inherited, file }: Definition,
  retrier: Identity,
): Pick<ParentContext, "starter" | "earlierStarters"> {
  const { starter, earlierStarters, host, fixtures, catalogDirectory } = inherited;
  if (retrier.kind === "operator") return { starter, earlierStarters };
  if ((host ?? fixtures ?? catalogDirectory ?? file) !== undefined) {
    const message = `Execution ${id} can reach files of the machine that it was started on.`;
    throw new KeywardError("forbidden", message, "Retry it there, with `keyward retry --config`.");
  }
  const name = (identity: Identity): string => runtime.callerOf(identity).name;
  const others = [...(earlierStarters ?? []), starter].filter(
    (other) => other.kind !== "operator" && name(other) !== name(retrier),
  );
  return { starter: retrier, earlierStarters: others.length > 0 ? others : undefined };
}

/**
 * A retry takes over data and files that may hold secrets, so each entry that was released before is judged again, for
 * the retry's starters and authors. The resolver records a refusal.
 */
export async function checkTakeover(earlier: Execution, retry: Execution, isCorrected: boolean): Promise<void> {
  const { runtime, definition } = retry;
  const { starter, earlierStarters, fixtures } = definition.inherited;
  const caller = runtime.callerOf(starter);
  const isOther = caller.name !== runtime.callerOf(earlier.definition.inherited.starter).name;
  const workload = await workloadOf(earlier);
  checkPins(caller, workload);
  const held = earlier.secrets.own;
  if (isOther && held.some(({ bounds = [] }) => bounds.length === 0)) {
    throw refusal(earlier, "a secret that its starter passed to it");
  }
  const authors = await authorsOf(retry, caller.region);
  const bounds = boundsOf(held);
  const others = earlierStarters?.map((each) => runtime.callerOf(each));
  const judged = new Set<string>();
  for (const { names, entries } of definition.retry?.released ?? []) {
    for (const name of names) {
      // The same code, for the same client, can do nothing with an entry that the data does not hold.
      if (!isOther && !isCorrected && !bounds.some(({ entry }) => entry === name)) continue;
      const asked = { name, caller, authors, entries, workload, executionId: earlier.id, fixtures: fixtures?.entries };
      const request = await boundByStarters(runtime.resolver, { ...asked, inProcess: true }, others);
      const { outcome, error } = await runtime.resolver.plan(request);
      // On a cluster each task goes to its secret's region, and no strict secret rests in the data.
      if (outcome === "forbidden" || (outcome === "denied" && !runtime.isCluster))
        await runtime.resolver.resolve(request);
      if (!error) judged.add(name);
    }
  }
  for (const { entry, confinedTo } of bounds) {
    // An entry of a child playbook cannot be judged from here.
    if (isOther && !judged.has(entry)) throw refusal(earlier, `a secret of \`${entry}\``);
    const outsider = confinedTo && authors.find((author) => !mayRead(author, confinedTo));
    if (outsider && isCorrected) {
      const message = `Execution ${earlier.id} holds the strict secret \`${entry}\`, which \`${outsider.name}\` may not read.`;
      throw new KeywardError(
        "residency_violation",
        message,
        "Retry it unchanged, or correct it from an allowed region.",
      );
    }
  }
}

function checkPins({ name, workload: pins }: Caller, workload: Caller["workload"]): void {
  const [key] = Object.entries(pins).find(([each, pinned]) => !isDeepStrictEqual(own(workload, each), pinned)) ?? [];
  if (key === undefined) return;
  const hint = "Have the client that started the execution retry it.";
  throw new KeywardError("forbidden", `\`${key}\` is pinned to another value for \`${name}\`.`, hint);
}

function mayRead({ region, sealedOnly }: Author, regions: readonly string[]): boolean {
  return !sealedOnly && regions.includes(region ?? "");
}

function refusal({ id }: Execution, what: string): KeywardError {
  return new KeywardError("forbidden", `Execution ${id} holds ${what}.`, "Have the client that started it retry it.");
}
