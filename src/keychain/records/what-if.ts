import type { AuditOutcome, ReadDraft } from "../../audit/record.js";
import { asKeywardError } from "../../core/errors.js";
import { splitReference } from "../../core/glob.js";
import { type Situation, decide } from "../../residency/decide.js";
import { RuleSet, agreedHome, combine } from "../../residency/rules.js";
import { outcomeOfError } from "../access/authorize.js";
import { ungranted } from "../access/grants.js";
import type { KeychainSettings } from "../settings.js";
import { type ProvenancePart, provenanceSchema } from "./provenance.js";

const BY_GRAVITY: readonly AuditOutcome[] = ["failed", "forbidden", "denied", "brokered", "advisory", "allowed"];

/**
 * Judges recorded reads as if they were made under `settings`, from the regions that they were made in.
 * It is pure. Grants are judged when `grantsOf` knows the record's client.
 */
export function judgeUnder(
  settings: KeychainSettings,
  grantsOf: (record: ReadDraft) => readonly string[] | undefined = () => undefined,
): (record: ReadDraft) => AuditOutcome {
  const rules = new RuleSet(settings.rules);
  const configured = new Map(settings.keychain.map((entry) => [entry.name, entry]));
  const brokers = Object.keys(settings.brokers);

  function judgePart(part: ProvenancePart, situation: Situation, allow: readonly string[] | undefined): AuditOutcome {
    const { name, origin, subjects } = part;
    if (allow && !part.covered && ungranted(allow, origin, name, subjects) !== undefined) return "forbidden";
    const entry = (origin === "configuration" ? configured.get(name) : undefined) ?? part.declared ?? {};
    const clauses = rules.matching(part.provider ?? "local", subjects);
    try {
      const home = agreedHome(entry, clauses, [part.located]);
      return decide(combine(entry, clauses, home, situation.serverRegion), situation).outcome;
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
    };
    // A source's grant is judged with the entry that was asked for.
    const allow = record.detail?.source_of === undefined ? grantsOf(record) : undefined;
    const parts = record.detail?.basis
      ? provenanceSchema.parse(record.detail.basis)
      : [partOf(record, configured.has(record.name))];
    const outcomes = parts.map((part) => judgePart(part, situation, allow));
    return BY_GRAVITY.find((outcome) => outcomes.includes(outcome)) ?? "allowed";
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
