import { authorsIn } from "../../audit/authors.js";
import type { AuditOutcome, ReadDraft } from "../../audit/record.js";
import { asKeywardError } from "../../core/errors.js";
import { splitReference } from "../../core/glob.js";
import { createBackends } from "../../providers/index.js";
import type { ProvidersSettings } from "../../providers/settings.js";
import { type Situation, decide } from "../../residency/decide.js";
import { agreedHome, combine } from "../../residency/rules.js";
import type { TenantDirectory } from "../../residency/tenants.js";
import { outcomeOfError } from "../access/authorize.js";
import { ungranted } from "../access/grants.js";
import { restrictsSecrets } from "../entries/entry-rules.js";
import { OperatorPolicy } from "../entries/operator-policy.js";
import { referenceKeys } from "../entries/templates.js";
import type { KeychainSettings } from "../settings.js";
import { type ProvenancePart, provenanceSchema } from "./provenance.js";

const BY_SEVERITY = ["failed", "forbidden", "denied", "excepted", "brokered", "advisory", "allowed"] as const;

/** What a proposal holds besides its settings. */
export interface ProposalDetails {
  readonly tenants?: TenantDirectory;
  /** The workload keys that it pins for the record's client. */
  readonly pinsOf?: (record: ReadDraft) => readonly string[];
}

interface ProposedGrants {
  readonly allow: readonly string[];
  readonly pinned: readonly string[] | undefined;
}

/**
 * Judges recorded reads as if they were made under `settings`, from the regions that they were made in.
 * It makes no call. Grants are judged when `grantsOf` knows the record's client.
 */
export function judgeUnder(
  settings: KeychainSettings & { readonly providers: ProvidersSettings },
  grantsOf: (record: ReadDraft) => readonly string[] | undefined = () => undefined,
  { tenants = new Map(), pinsOf }: ProposalDetails = {},
): (record: ReadDraft) => AuditOutcome {
  const backends = createBackends({
    settings: settings.providers,
    credentials: { get: () => Promise.resolve(undefined) },
  });
  const operator = new OperatorPolicy(settings, backends, tenants);
  const { configured, geography } = operator;
  const brokers = Object.keys(settings.brokers);

  function judgePart(part: ProvenancePart, situation: Situation, grants: ProposedGrants | undefined): AuditOutcome {
    const { name, origin, subjects, provider = "local" } = part;
    const declared = origin === "configuration" ? configured.get(name) : undefined;
    const keys = declared ? referenceKeys(declared) : [];
    if (grants) {
      const isChosen = keys.some((key) => grants.pinned?.includes(key ?? "") === false);
      if (!part.covered && ungranted(grants.allow, origin, name, subjects) !== undefined) return "forbidden";
      if (isChosen && ungranted(grants.allow, "playbook", name, subjects) !== undefined) return "forbidden";
    }
    const entry = declared ?? part.declared ?? {};
    const boundByEntries =
      origin === "configuration" ? !!declared && keys.length > 0 && !restrictsSecrets(declared) : !part.covered;
    try {
      const clauses = operator.matching({ provider }, subjects, boundByEntries);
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
    const allow = record.detail?.source_of === undefined ? grantsOf(record) : undefined;
    const grants = allow && { allow, pinned: pinsOf?.(record) };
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
      judgePart(part, situation, grants),
      ...asAuthors.map((asAuthor) => judgePart(part, asAuthor, undefined)).filter((outcome) => outcome === "denied"),
    ]);
    return BY_SEVERITY.find((outcome) => outcomes.includes(outcome)) ?? "allowed";
  };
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
