import { type Decision, type Situation, decide } from "../../residency/decide.js";
import { modes } from "../../residency/settings.js";
import type { ResidencyException } from "../../store/exceptions.js";
import { type CompiledEntry, portablePart, sourcesOf } from "../entries/compiled-entry.js";

/** The part of a situation that is the same for every request. */
export type ServerSituation = Pick<Situation, "serverRegion" | "brokering" | "brokers">;

/** The exception that a client has for one of these entries. */
export type ExceptionFinder = (entries: readonly string[], client: string) => ResidencyException | undefined;

export interface EntryDecision {
  readonly compiled: CompiledEntry;
  readonly decision: Decision;
  /** The entries whose exceptions cover it: itself, and those built on it. None where `no_broker_fallback` applies. */
  readonly exceptionEntries: readonly string[];
  /** The exception behind the outcome `excepted`. */
  readonly exception?: ResidencyException | undefined;
}

/** Residency for an entry and all that it is derived from. */
export interface Decisions {
  /** The most restrictive decision, which is the outcome of the whole. */
  readonly deciding: EntryDecision;
  readonly all: readonly EntryDecision[];
}

const SEVERITY = ["allowed", "advisory", "brokered", "excepted", "denied"];

/**
 * This server can pass on an envelope that it cannot open, but cannot compute anything from it.
 * So the sources of a derived entry are brokered only for a recipient inside this process.
 */
export function decideAll(
  compiled: CompiledEntry,
  situation: Situation,
  inProcess: boolean,
  exceptionFor: RequestFacts["exceptionFor"],
): Decisions {
  return decisionsOf(decideEach(compiled, situation, { inProcess, exceptionFor }, []));
}

export function decisionsOf(all: readonly EntryDecision[]): Decisions {
  return { all, deciding: all.reduce((worst, next) => (weight(next) > weight(worst) ? next : worst)) };
}

/** The decision that sends this entry, or the one that it stands for, to a broker. */
export function brokerDecision(decisions: Decisions, compiled: CompiledEntry): EntryDecision | undefined {
  const decided = decisions.all.find((candidate) => candidate.compiled === compiled && asksBroker(candidate.decision));
  return (
    decided ?? (compiled.form === "credential" && compiled.base ? brokerDecision(decisions, compiled.base) : undefined)
  );
}

interface RequestFacts {
  readonly inProcess: boolean;
  readonly exceptionFor: (entries: readonly string[]) => ResidencyException | undefined;
}

/** `above` are the operator's entries that are built on this one. Undefined when one of them has `no_broker_fallback`. */
function decideEach(
  compiled: CompiledEntry,
  outer: Situation,
  request: RequestFacts,
  above: readonly string[] | undefined,
): EntryDecision[] {
  const { policy, origin, entry } = compiled;
  const situation = policy.noBrokerFallback ? { ...outer, brokering: false } : outer;
  // A playbook can give any secret any name, so an exception never goes by the name of its entry.
  const own = origin === "configuration" || origin === "stored" ? [entry.name] : [];
  const entries = above && !policy.noBrokerFallback ? [...above, ...own] : undefined;
  const here = portablePart(compiled) ? situation : { ...situation, brokers: [] };
  const plain = decide(policy, here);
  const exception = entries && plain.outcome === "denied" ? request.exceptionFor(entries) : undefined;
  const decision = exception ? decide(policy, { ...here, excepted: true }) : plain;
  const all: EntryDecision[] = [{ compiled, decision, exceptionEntries: entries ?? [], exception }];
  for (const source of sourcesOf(compiled)) {
    // A broker logs in to its provider by itself.
    if (source === compiled.login && asksBroker(decision)) continue;
    const canTravel = request.inProcess || compiled.form === "credential";
    all.push(...decideEach(source, canTravel ? situation : { ...situation, brokers: [] }, request, entries));
  }
  return all;
}

function asksBroker(decision: Decision): boolean {
  return decision.outcome === "brokered" && decision.role === "ask";
}

function weight({ decision, compiled: { policy } }: EntryDecision): number {
  return SEVERITY.indexOf(decision.outcome) * 100 + modes.indexOf(policy.mode) * 10 + Number(policy.homeIsNamed);
}
