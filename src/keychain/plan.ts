import { type KeywardError, asKeywardError } from "../core/errors.js";
import { ifNamed } from "../providers/local.js";
import { authorize, outcomeOfError } from "./access/authorize.js";
import { brokerDecision } from "./access/residency.js";
import type { AuthorizedContext, ResolveContext } from "./context.js";
import { type CompiledEntry, sourcesOf } from "./entries/compiled-entry.js";
import { type Dependencies, noSuchEntry } from "./fetch/fetcher.js";
import { fixtureFor, refuseUnderFixtures } from "./fetch/fixtures.js";
import { decidingPolicy } from "./records/drafts.js";
import type { Plan } from "./resolver-types.js";
import type { ConfigSnapshot } from "./snapshot.js";

export async function plan(context: ResolveContext, snapshot: ConfigSnapshot): Promise<Plan> {
  try {
    authorize(context, snapshot.entryCache, snapshot);
    await checkFetchable(context, context.compiled, snapshot.dependencies);
    return describe(context, snapshot, context.decisions.deciding.decision.outcome);
  } catch (thrown) {
    const error = await explainRefusal(context, asKeywardError(thrown), snapshot.dependencies);
    return { ...describe(context, snapshot, outcomeOfError(error.code)), error };
  }
}

/** A name that is not granted, and that names nothing either, is reported as absent. */
export async function explainRefusal(
  { declared, request }: ResolveContext,
  error: KeywardError,
  dependencies: Dependencies,
): Promise<KeywardError> {
  if (error.code !== "forbidden" || declared.origin !== "stored" || request.fixtures) return error;
  const exists = await isStored(request.name, dependencies).catch(() => true);
  return exists ? error : noSuchEntry(request.name);
}

/** Throws the failures that show without reading a secret. */
async function checkFetchable(
  context: AuthorizedContext,
  compiled: CompiledEntry,
  dependencies: Dependencies,
): Promise<void> {
  const { request, decisions } = context;
  if (fixtureFor(compiled, request) ?? brokerDecision(decisions, compiled)) return;
  const { name } = compiled.entry;
  if (compiled.reading ?? ["stored", "setting"].includes(compiled.form)) refuseUnderFixtures(request);
  if (compiled.form === "stored" && !(await isStored(name, dependencies))) throw noSuchEntry(name);
  const fault = compiled.reading?.parts.find(({ location }) => location.fault)?.location.fault;
  if (fault) throw fault.at(`Entry \`${name}\``);
  for (const source of sourcesOf(compiled)) await checkFetchable(context, source, dependencies);
}

async function isStored(name: string, { credentials }: Dependencies): Promise<boolean> {
  return ifNamed(name, await credentials.describe(name)) !== undefined;
}

function describe(context: ResolveContext, { serverRegion }: ConfigSnapshot, outcome: Plan["outcome"]): Plan {
  const summary = context.compiled?.summary;
  const policy = decidingPolicy(context, serverRegion);
  const allowedRegions = summary?.confinedTo ?? policy.allowed;
  return {
    name: context.request.name,
    provider: summary?.provider,
    refs: summary?.refs ?? [],
    endpoint: summary?.endpoint,
    residency: summary?.confinedTo ? "strict" : policy.mode,
    homeRegion: policy.home,
    allowedRegions,
    allowedPlaces: allowedRegions.length === policy.allowed.length ? policy.places : allowedRegions,
    rules: summary?.rules ?? [],
    destinations: summary?.destinations ?? [],
    asPlaceholder: context.asPlaceholder,
    waiver: context.waiver,
    outcome,
  };
}
