import { authorsIn } from "../../audit/authors.js";
import type { AuditOutcome, ReadDraft } from "../../audit/record.js";
import { asKeywardError } from "../../core/errors.js";
import { splitReference } from "../../core/glob.js";
import { type Situation, decide } from "../../residency/decide.js";
import { type MatchedRule, agreedHome, combine } from "../../residency/rules.js";
import { outcomeOfError } from "../access/authorize.js";
import { ungranted } from "../access/grants.js";
import { restrictsSecrets } from "../entries/entry-rules.js";
import type { OperatorPolicy } from "../entries/operator-policy.js";
import { referenceKeys } from "../entries/templates.js";
import type { KeychainSettings } from "../settings.js";
import { type ProvenancePart, provenanceSchema } from "./provenance.js";

const BY_SEVERITY = ["failed", "forbidden", "denied", "excepted", "brokered", "advisory", "allowed"] as const;

/** What a proposal grants to one client. */
export interface ProposedGrants {
  readonly allow: readonly string[];
  /** The workload keys that it pins. */
  readonly pinned: readonly string[];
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
  const { configured, geography } = operator;
  const brokers = Object.keys(settings.brokers);

  function judgePart(
    record: ReadDraft,
    part: ProvenancePart,
    situation: Situation,
    grants: ProposedGrants | undefined,
  ): AuditOutcome {
    const { name, origin, subjects, provider = "local" } = part;
    const declared = origin === "configuration" ? configured.get(name) : undefined;
    const keys = declared ? referenceKeys(declared) : [];
    if (grants) {
      const isChosen = keys.some((key) => !grants.pinned.includes(key ?? ""));
      if (!part.covered && ungranted(grants.allow, origin, name, subjects) !== undefined) return "forbidden";
      if (isChosen && ungranted(grants.allow, "playbook", name, subjects) !== undefined) return "forbidden";
    }
    const entry = declared ?? part.declared ?? {};
    const boundByEntries =
      origin === "configuration"
        ? !!declared && keys.length > 0 && !restrictsSecrets(declared)
        : !part.covered && (origin !== "stored" || isOfPlaybookOrPeer(record));
    try {
      const clauses = ofRecordedHome(operator.matching({ provider }, subjects, boundByEntries), record.home_region);
      const home = agreedHome(entry, clauses, [part.located]);
      return decide(combine(entry, clauses, home, { geography, ...situation }), situation).outcome;
    } catch (error) {
      return outcomeOfError(asKeywardError(error).code);
    }
  }

  return (record) => {
    const situation = {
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
    // An author who could read the value is judged as a client for whom nothing is brokered.
    const authors = record.detail?.withheld_from_author ? [] : authorsIn(record);
    const asAuthors = authors.map(({ region }) => ({
      ...situation,
      clientRegion: region ?? undefined,
      brokering: false,
    }));
    const outcomes = parts.flatMap((part) => [
      judgePart(record, part, situation, grants),
      ...asAuthors
        .map((asAuthor) => judgePart(record, part, asAuthor, undefined))
        .filter((outcome) => outcome === "denied"),
    ]);
    return BY_SEVERITY.find((outcome) => outcomes.includes(outcome)) ?? "allowed";
  };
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
