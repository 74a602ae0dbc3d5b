import type { Credential } from "../../core/credential.js";
import { type Subject, refOf } from "../../core/glob.js";
import type { Backend, Location } from "../../providers/backend.js";
import type { Policy } from "../../residency/decide.js";
import { commonRegions } from "../../residency/geography.js";
import type { MatchedRule } from "../../residency/rules.js";
import type { Scope } from "../../template/types.js";
import type { ConfiguredEntry } from "../settings.js";
import type { EntryForm } from "./schema.js";

/** Who declared an entry, which decides what grants it needs and what it may reach. */
export type Origin = "playbook" | "configuration" | "stored" | "peer";

export interface KeyedReference {
  /** Its key in the entry's `map`. Undefined for a single value. */
  readonly key: string | undefined;
  readonly reference: string;
  /** The workload keys whose values went into it. */
  readonly chosenBy?: readonly string[];
}

export interface LocatedReference extends KeyedReference {
  readonly chosenBy: readonly string[];
  readonly location: Location;
  /** Its place among the entry's `reads`. */
  readonly readIndex: number;
}

/** One secret to ask a backend for. */
export interface SecretRead {
  readonly location: Location;
  /** `type:canonical` */
  readonly ref: string;
}

/** A secret or a source of a configured entry that workload values picked, and that the operator therefore did not. */
export type WorkloadChoice = { readonly keys: readonly string[] } & (
  { readonly subject: Subject } | { readonly source: CompiledEntry }
);

/** An entry's references, routed to one region. */
export interface RoutedReferences {
  readonly backend: Backend;
  readonly region: string | undefined;
  readonly parts: readonly LocatedReference[];
  /** Keys of a map that share a secret share one read. */
  readonly reads: readonly SecretRead[];
  readonly subjects: readonly Subject[];
}

/** The secrets that an entry reads itself, and what binds them. */
export interface Binding {
  readonly reading: RoutedReferences | undefined;
  /** The same secrets in the regions that hold copies of them. */
  readonly replicas: readonly RoutedReferences[];
  readonly subjects: readonly Subject[];
  readonly clauses: readonly MatchedRule[];
  readonly policy: Policy;
  /** The home that its references name. */
  readonly located?: string | undefined;
}

/**
 * An entry with its templates rendered and its references located, for one workload.
 * It holds all that can be known without the caller or a provider, so it can be kept between requests.
 */
export interface CompiledEntry extends Binding {
  readonly entry: ConfiguredEntry;
  readonly origin: Origin;
  readonly form: EntryForm | "stored";
  /** Its name, after those of the entries that led to it. */
  readonly names: readonly string[];
  readonly scope: Scope;
  /** The workload keys that it and its sources read. Undefined stands for all of them. */
  readonly workloadKeys: readonly (string | undefined)[];
  /** The entry or stored credential that `credential`, `ref` or `service_account_credential` names. */
  readonly base: CompiledEntry | undefined;
  /** The entry that `auth` names. */
  readonly login: CompiledEntry | undefined;
  /** The entries that its templates read under `keychain`. */
  readonly inputs: readonly CompiledEntry[];
  /** Its own and those of its sources. */
  readonly choices: readonly WorkloadChoice[];
  readonly summary: EntrySummary;
}

/** The facts of an entry together with everything that it is derived from. */
export interface EntrySummary {
  readonly provider: string | undefined;
  readonly endpoint: string | undefined;
  /** `type:canonical` */
  readonly refs: readonly string[];
  readonly rules: readonly string[];
  /** One of `rules` is a glob that several rules have. */
  readonly sharesGlob: boolean;
  readonly destinations: Credential["destinations"];
  readonly mappedKeys: Credential["mappedKeys"];
  /** The operator has waived every list of destinations for a playbook's own code. */
  readonly openToFreeCode: boolean;
  /** The regions that every strict policy allows. Undefined when none is strict. */
  readonly confinedTo: readonly string[] | undefined;
}

export function sourcesOf({ base, login, inputs }: Pick<CompiledEntry, "base" | "login" | "inputs">): CompiledEntry[] {
  if (!base && !login && inputs.length === 0) return [];
  return [base, ...inputs, login].filter((source) => source !== undefined);
}

/** The entry that a broker could read in this one's place. Undefined when the value is computed here. */
export function portablePart(compiled: CompiledEntry): CompiledEntry | undefined {
  if (compiled.form === "provider" || compiled.form === "stored") return compiled;
  const part = compiled.form === "credential" && compiled.base ? portablePart(compiled.base) : undefined;
  // Read under another home, the same reference would be another secret.
  return part?.form === "stored" || part?.policy.home === compiled.policy.home ? part : undefined;
}

export function summarise(compiled: Omit<CompiledEntry, "summary">): EntrySummary {
  const { entry, reading, policy } = compiled;
  const rules = compiled.clauses.map(({ rule }) => rule);
  const sources = sourcesOf(compiled).map(({ summary }) => summary);
  // A login's destinations limit where the login goes, and say nothing about the secret that it fetches.
  const carried = sources.filter((summary) => summary !== compiled.login?.summary);
  const confinements = [policy.mode === "strict" ? policy.allowed : undefined, ...sources.map((s) => s.confinedTo)];
  // A rule's waiver covers the entries that it binds. An entry's waiver covers only its own list.
  const isWaivedByRule = compiled.clauses.some((clause) => clause.entry === undefined && clause.rule.allow_free_code);
  const entries = [entry, ...compiled.clauses.flatMap((clause) => (clause.entry === undefined ? [] : clause.rule))];
  const isOpen = ({ destinations, allow_free_code }: MatchedRule["rule"]): boolean =>
    !destinations || !!allow_free_code;
  return {
    provider: reading?.backend.name ?? (compiled.form === "stored" ? "local" : firstOf(carried, "provider")),
    endpoint: reading?.parts[0]?.location.endpoint ?? firstOf(carried, "endpoint"),
    refs: [...new Set([...compiled.subjects.map(refOf), ...sources.flatMap(({ refs }) => refs)])],
    rules: [...new Set([...compiled.clauses.map(({ label }) => label), ...sources.flatMap((source) => source.rules)])],
    sharesGlob: compiled.clauses.some(({ sharesGlob }) => sharesGlob) || sources.some(({ sharesGlob }) => sharesGlob),
    destinations: [
      ...new Set([
        ...[entry, ...rules].map((declaration) => declaration.destinations).filter((list) => list !== undefined),
        ...carried.flatMap(({ destinations }) => destinations),
      ]),
    ],
    mappedKeys: mappedKeysOf(compiled),
    openToFreeCode:
      (isWaivedByRule || entries.every(isOpen)) &&
      compiled.clauses.every((clause) => clause.entry !== undefined || isOpen(clause.rule)) &&
      carried.every((source) => source.openToFreeCode),
    confinedTo: commonRegions(confinements),
  };
}

function mappedKeysOf({ origin, form, base, reading }: Omit<CompiledEntry, "summary">): Credential["mappedKeys"] {
  if (origin !== "playbook") return undefined;
  if (form !== "provider") return form === "credential" ? base?.summary.mappedKeys : undefined;
  return reading?.parts.flatMap(({ key, readIndex, location: { field } }) =>
    key === undefined ? [] : { key, parent: JSON.stringify([readIndex, ...field.slice(0, -1)]), field: field.at(-1) },
  );
}

function firstOf(summaries: readonly EntrySummary[], key: "provider" | "endpoint"): string | undefined {
  return summaries.find((summary) => summary[key] !== undefined)?.[key];
}
