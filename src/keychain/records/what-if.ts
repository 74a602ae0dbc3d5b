import { authorsIn } from "../../audit/authors.js";
import type { AuditOutcome, ReadDraft } from "../../audit/record.js";
import { asKeywardError } from "../../core/errors.js";
import { splitReference } from "../../core/glob.js";
import { type Policy, type Situation, decide } from "../../residency/decide.js";
import { type MatchedRule, agreedHome, combine } from "../../residency/rules.js";
import { outcomeOfError } from "../access/authorize.js";
import { mayRead } from "../access/authors.js";
import { ungranted } from "../access/grants.js";
import { configuredTwins } from "../entries/bind-rules.js";
import type { RoutedReferences } from "../entries/compiled-entry.js";
import { restrictsSecrets } from "../entries/entry-rules.js";
import {
  type Inherits,
  inheritedByComputed,
  inheritedByReading,
  inheritedByStored,
  inheritsThrough,
} from "../entries/inherited-policy.js";
import type { OperatorPolicy } from "../entries/operator-policy.js";
import { routeTo, tryToLocate } from "../entries/routing.js";
import { referenceKeys } from "../entries/templates.js";
import type { ConfiguredEntry, KeychainSettings } from "../settings.js";
import { type ProvenancePart, provenanceSchema } from "./provenance.js";

const BY_SEVERITY = ["denied", "excepted", "brokered", "advisory", "allowed"] as const;

/** What a proposal grants to one client. */
export interface ProposedGrants {
  readonly allow: readonly string[];
  /** The workload keys that it pins. */
  readonly pinned: readonly string[];
}

/** One entry behind a read, under the proposal. */
interface BoundPart {
  readonly policy: Policy;
  /** The operator limits where its value goes. */
  readonly hasDestinations: boolean;
}

/**
 * Judges recorded reads as if they were made under `settings`, from the regions that they were made in.
 * It makes no call. Grants are judged when `grantsOf` knows the record's client.
 */
export function judgeUnder(
  settings: KeychainSettings,
  operator: OperatorPolicy,
  grantsOf: (record: ReadDraft) => ProposedGrants | undefined = () => undefined,
): (record: ReadDraft) => AuditOutcome {
  const { configured, geography, brokers } = operator;

  const declaredOf = ({ origin, name }: ProvenancePart): ConfiguredEntry | undefined =>
    origin === "configuration" ? configured.get(name) : undefined;

  function isForbidden(part: ProvenancePart, { allow, pinned }: ProposedGrants): boolean {
    const { name, origin, subjects } = part;
    const declared = declaredOf(part);
    const isChosen = declared && referenceKeys(declared).some((key) => !pinned.includes(key ?? ""));
    if (!part.covered && ungranted(allow, origin, name, subjects) !== undefined) return true;
    return isChosen === true && ungranted(allow, "playbook", name, subjects) !== undefined;
  }

  /** `all` is the read's configured entries. */
  function bind(record: ReadDraft, part: ProvenancePart, all: readonly ConfiguredEntry[]): BoundPart {
    const { origin, subjects, provider = "local" } = part;
    const declared = declaredOf(part);
    const entry = declared ?? part.declared ?? {};
    const boundByEntries =
      origin === "configuration"
        ? !!declared && referenceKeys(declared).length > 0 && !restrictsSecrets(declared)
        : !part.covered && (origin !== "stored" || isOfPlaybookOrPeer(record));
    const inherits = inheritsThrough(part.covered ? all : declared ? [declared] : []);
    const clauses = [
      ...ofRecordedHome(operator.matching({ provider }, subjects, boundByEntries), record.home_region),
      ...(boundByEntries ? rulesOfTwins(part, record, operator) : inheritedBy(part, inherits, record, operator)),
    ];
    const home = agreedHome(entry, clauses, [part.located]);
    return {
      policy: combine(entry, clauses, home, { geography, serverRegion: record.server_region ?? undefined }),
      hasDestinations: [declared, ...clauses.map(({ rule }) => rule)].some((each) => each?.destinations),
    };
  }

  return (record) => {
    const situation: Situation = {
      serverRegion: record.server_region ?? undefined,
      clientRegion: record.client_region ?? undefined,
      sealed: record.detail?.delivery !== undefined,
      callerIsPeer: record.operation === "broker_serve",
      brokering: settings.brokering,
      brokers,
      excepted: record.outcome === "excepted",
    };
    // A source's grant is judged with the entry that was asked for.
    const grants = record.detail?.source_of === undefined ? grantsOf(record) : undefined;
    const parts = record.detail?.basis
      ? provenanceSchema.parse(record.detail.basis)
      : [partOf(record, configured.has(record.name))];
    if (grants && parts.some((part) => isForbidden(part, grants))) return "forbidden";
    try {
      const all = parts.flatMap((part) => declaredOf(part) ?? []);
      const bound = parts.map((part) => bind(record, part, all));
      const outcomes = [
        ...bound.map(({ policy }) => decide(policy, situation).outcome),
        ...judgeAuthors(record, bound),
      ];
      return BY_SEVERITY.find((outcome) => outcomes.includes(outcome)) ?? "allowed";
    } catch (error) {
      return outcomeOfError(asKeywardError(error).code);
    }
  };
}

/** An outcome for each author who would be barred from the value, and from whom keyward could not withhold it. */
function judgeAuthors(record: ReadDraft, parts: readonly BoundPart[]): ("denied" | "excepted")[] {
  if (record.detail?.withholdable && parts.some(({ hasDestinations }) => hasDestinations)) return [];
  return authorsIn(record).flatMap((author) =>
    parts
      .filter(({ policy }) => !mayRead({ ...author, region: author.region ?? undefined }, policy))
      .map(({ policy }) =>
        record.outcome === "excepted" && !author.sealedOnly && !policy.noBrokerFallback ? "excepted" : "denied",
      ),
  );
}

function inheritedBy(
  part: ProvenancePart,
  inherits: Inherits,
  record: ReadDraft,
  operator: OperatorPolicy,
): MatchedRule[] {
  const { name, origin, provider = "local", subjects } = part;
  if (subjects.length === 0) return origin === "configuration" ? inheritedByComputed(name, inherits, operator) : [];
  if (provider === "local") return inheritedByStored(subjects, inherits, operator);
  const reading = readingOf(part, record, operator);
  return reading ? inheritedByReading(reading, inherits, operator) : [];
}

function rulesOfTwins(part: ProvenancePart, record: ReadDraft, operator: OperatorPolicy): MatchedRule[] {
  const reading = readingOf(part, record, operator);
  const twins = reading ? configuredTwins(reading, operator) : [];
  return twins.flatMap(({ name }) => operator.matching({ provider: name }, part.subjects, false));
}

function readingOf(
  { provider = "local", subjects }: ProvenancePart,
  record: ReadDraft,
  operator: OperatorPolicy,
): RoutedReferences | undefined {
  const references = subjects.map(({ names }) => ({ key: undefined, reference: names[0] ?? "" }));
  return tryToLocate(operator.backends.get(provider), references, routeTo(undefined, record.home_region ?? undefined));
}

function isOfPlaybookOrPeer({ step, operation }: ReadDraft): boolean {
  return step !== undefined || operation === "broker_serve";
}

/** Of configured entries with one reference and several homes, the read was of the recorded home's secret. */
function ofRecordedHome(clauses: MatchedRule[], home: string | null): MatchedRule[] {
  const homeOf = ({ entry, rule, defaultHome }: MatchedRule): string | undefined =>
    entry === undefined ? undefined : (rule.region ?? defaultHome);
  if (!clauses.some((clause) => homeOf(clause) === home)) return clauses;
  return clauses.filter((clause) => (homeOf(clause) ?? home) === home);
}

function partOf({ name, provider, refs }: ReadDraft, isConfigured: boolean): ProvenancePart {
  const isStored = !isConfigured && refs.length === 1 && refs[0] === `local:${name}`;
  return {
    name,
    origin: isStored ? "stored" : "configuration",
    provider: provider ?? undefined,
    subjects: refs.map(splitReference).map(([type, canonical]) => ({ type, names: [canonical] })),
  };
}
