import type { Author, Caller, Identity } from "../../core/caller.js";
import { distinct } from "../../core/collections.js";
import { parseJson } from "../../core/json.js";
import type { StoredPlaybook } from "../../store/engine/catalog.js";
import type { Execution } from "./execution.js";
import type { Runtime } from "./runtime.js";
import { workloadOf } from "./scope.js";
import { boundsOf } from "./secret-set.js";
import type { StoredValue } from "./values.js";

/** An identity as the configuration describes it now. One that is no longer configured is in no region. */
export function authorFor(identity: Identity, caller: Caller | undefined): Author {
  const name = caller?.name ?? (identity.kind === "client" ? identity.client : identity.kind);
  return { name, region: caller?.region, sealedOnly: caller?.sealedOnly ?? false };
}

/**
 * The author as they were when they registered the playbook. The configuration fills in what was not known then,
 * which for a playbook of release 0.1 is everything but who registered it.
 */
export function authorOfStored(runtime: Runtime, { registeredBy, author }: StoredPlaybook): Author {
  const identity = parseJson(registeredBy) as Identity;
  const caller = runtime.findCaller(identity);
  const now = authorFor(identity, caller);
  const then = author === undefined ? undefined : (parseJson(author) as unknown as Author);
  // The servers of several regions share a cluster's catalog, so "this server's region" says nothing of the author.
  const region = caller?.regionSource === "local" && runtime.isCluster ? undefined : now.region;
  return { name: now.name, region: then?.region ?? region, sealedOnly: now.sealedOnly || then?.sealedOnly === true };
}

/** Those who registered an execution's playbook and the playbooks that called it. */
export async function registeredAuthors({ runtime, definition }: Execution): Promise<readonly Author[]> {
  const { authors, catalogId } = definition;
  if (authors || catalogId === undefined) return authors ?? [];
  // Release 0.1 stored no authors with an execution.
  const stored = await runtime.catalog.byId(catalogId);
  return stored ? [authorOfStored(runtime, stored)] : [];
}

/** The authors that the resolver must judge for a call that is made in `region`. */
export async function authorsOf(execution: Execution, region: string | undefined): Promise<readonly Author[]> {
  const registered = await registeredAuthors(execution);
  const { fileAuthor } = execution.definition.inherited;
  // Whoever runs a file in this region is the caller there, whom residency judges anyway.
  const isJudged = fileAuthor === undefined || (fileAuthor.region === region && !fileAuthor.sealedOnly);
  return isJudged ? registered : distinct([...registered, fileAuthor]);
}

/** Refuses to hand a child playbook a strict secret that its author may not read. The resolver decides and records. */
export async function checkChildInput(
  parent: Execution,
  authors: readonly Author[],
  input: StoredValue,
): Promise<void> {
  const { runtime, definition, secrets } = parent;
  const labelled = (input.labels ?? []).flatMap(({ spans = [], chosenBy }) => [...spans, { bounds: chosenBy }]);
  const strict = boundsOf([...secrets.find(input.intact), ...labelled]).filter(({ confinedTo }) => confinedTo);
  for (const name of new Set(strict.map(({ entry }) => entry))) {
    const request = {
      name,
      caller: runtime.callerOf(definition.inherited.starter),
      authors,
      entries: parent.entries.reachedFrom(name),
      workload: await workloadOf(parent),
      executionId: parent.id,
      fixtures: definition.inherited.fixtures?.entries,
      inProcess: true,
    };
    if ((await runtime.resolver.plan(request)).outcome === "denied") await runtime.resolver.resolve(request);
  }
}
