import type { Decider, Grounds } from "../../audit/grounds.js";
import type { ErrorCode, KeywardError } from "../../core/errors.js";
import type { DenialReason, Policy } from "../../residency/decide.js";
import { type DeclaredPolicy, type MatchedRule, hasPolicy } from "../../residency/rules.js";
import { AccessRefusal } from "../access/refusal.js";
import type { EntryDecision } from "../access/residency.js";
import type { ResolveContext } from "../context.js";
import { type CompiledEntry, sourcesOf } from "../entries/compiled-entry.js";

const MAX_REASON_LENGTH = 1_000;

/** The message of any other error may quote a template or a workload value, so it is not kept. */
const QUOTED_FAILURES: readonly ErrorCode[] = [
  "secret_not_found",
  "provider_denied",
  "provider_unavailable",
  "broker_unavailable",
];

const OBSTACLES: Readonly<Record<Exclude<DenialReason, "unlisted_tenant">, string>> = {
  no_broker_fallback: "`no_broker_fallback` rules out a broker and an exception.",
  brokering_off: "Brokering is off on this server.",
  not_sealed: "It could have been brokered, but the request was not sealed: it had no `recipient` key.",
  client_abroad: "Only a peer may have it sealed for a client abroad.",
  no_broker: "No broker could be asked for it.",
};

type Declaration = DeclaredPolicy & Pick<MatchedRule["rule"], "destinations">;

/** Why a read ended in an error. */
export function groundsOfError(
  context: ResolveContext,
  serverRegion: string | undefined,
  error: KeywardError,
): Grounds {
  const { compiled, decisions, declared, brokerRegion } = context;
  const reason = error.message.slice(0, MAX_REASON_LENGTH);
  if (error instanceof AccessRefusal) {
    const { cause, client } = error.check;
    const strict = cause === "author" ? decisions?.all.filter((each) => each.compiled.policy.mode === "strict") : [];
    const deciders = (strict ?? []).flatMap((each) => decidersOf(each.compiled, bearsOnResidency));
    return { cause, reason, decided_by: client === undefined ? [] : [{ kind: "client", name: client }, ...deciders] };
  }
  if (decisions?.deciding.decision.outcome === "denied")
    return groundsOfDecision(decisions.deciding, context, serverRegion);
  const isRefusal = ["residency_violation", "forbidden", "destination_forbidden"].includes(error.code);
  if (brokerRegion !== undefined && isRefusal) {
    return { cause: "broker_refused", reason, decided_by: [{ kind: "broker", region: brokerRegion }] };
  }
  if (compiled && error.code === "destination_forbidden") {
    const deciders = carriedBy(compiled).flatMap((part) => decidersOf(part, ({ destinations }) => !!destinations));
    return { cause: "free_code", reason, decided_by: deciders };
  }
  if (isRefusal) {
    return {
      cause: "own_login",
      reason,
      decided_by: [{ kind: "entry", name: declared.entry.name, origin: declared.origin }],
    };
  }
  const withheld = `The read ended in the error \`${error.code}\`, whose message went only to the client.`;
  return { cause: "error", reason: QUOTED_FAILURES.includes(error.code) ? reason : withheld, decided_by: [] };
}

/** Why residency did not simply allow an entry. */
export function groundsOfDecision(
  { compiled, decision, exception }: EntryDecision,
  { request, detail }: ResolveContext,
  serverRegion: string | undefined,
): Grounds {
  const { policy, entry } = compiled;
  const decided_by = decidersOf(compiled, bearsOnResidency);
  const subject = entry.name === request.name ? "The secret" : `Its source \`${entry.name}\``;
  const readers = { "the server": serverRegion, "the client": request.caller.region };
  const abroad = Object.entries(readers)
    .filter(([, region]) => region === undefined || !policy.allowed.includes(region))
    .map(([who, region]) => `${who} was in ${region ?? "an unknown region"}`);
  // With both inside, only an exception for the playbook's author leads here.
  if (abroad.length === 0 && detail?.author) abroad.push("the playbook's author may not read it");
  const breach = `${subject} ${limitOf(policy)}, but ${abroad.join(" and ")}.`;

  if (decision.outcome === "denied") {
    const { cause } = decision;
    if (cause === "unlisted_tenant") {
      const reason = `${subject} belongs to the tenant \`${String(policy.unlistedTenant)}\`, which is not listed.`;
      return { cause, reason, decided_by };
    }
    if (policy.home !== undefined) return { cause, reason: `${breach} ${OBSTACLES[cause]}`, decided_by };
    return {
      cause: "no_home",
      reason: `${subject} is strict and has no home, as the server has no region.`,
      decided_by,
    };
  }
  if (decision.outcome === "brokered") {
    const region = (decision.role === "ask" ? policy.home : serverRegion) ?? "";
    const sealed =
      decision.role === "ask"
        ? `The broker for ${region} sealed it to its recipient.`
        : "This server, as its broker, sealed it to the peer's recipient.";
    return {
      cause: "brokered",
      reason: `${breach} ${sealed}`,
      decided_by: [...decided_by, { kind: "broker", region }],
    };
  }
  if (!exception) return { cause: "advisory", reason: breach, decided_by };
  const allowance = `The exception \`${exception.id}\` of ${exception.owner} allowed it: ${exception.reason}`;
  return { cause: "exception", reason: `${breach} ${allowance}`, decided_by };
}

/** The numbers of all the rules that bind an entry and its sources. */
export function ruleNumbersOf(compiled: CompiledEntry): number[] {
  const own = compiled.clauses.flatMap(({ number }) => number ?? []);
  return [...new Set([...own, ...sourcesOf(compiled).flatMap(ruleNumbersOf)])];
}

function limitOf({ mode, places }: Policy): string {
  return `is ${mode === "strict" ? "bound" : "advised to keep"} to ${places.join(", ") || "an unknown region"}`;
}

function bearsOnResidency(declaration: Declaration): boolean {
  return hasPolicy(declaration) || declaration.region !== undefined || declaration.no_broker_fallback === true;
}

/** The entry, and the sources whose values go into it. */
function carriedBy(compiled: CompiledEntry): CompiledEntry[] {
  const sources = sourcesOf(compiled).filter((source) => source !== compiled.login);
  return [compiled, ...sources.flatMap(carriedBy)];
}

/** The entry and those of its rules that say something on the matter. */
function decidersOf({ entry, origin, clauses }: CompiledEntry, bears: (one: Declaration) => boolean): Decider[] {
  const deciders = clauses
    .filter(({ rule, unlistedTenant }) => bears(rule) || unlistedTenant !== undefined)
    .flatMap(decidersOfClause);
  if (!bears(entry)) return deciders;
  const { name, region, residency, allowed_regions, no_broker_fallback, destinations } = entry;
  const declared = { region, residency, allowed_regions, no_broker_fallback, destinations };
  const others = deciders.filter((one) => origin !== "configuration" || one.kind !== "entry" || one.name !== name);
  return [...others, { kind: "entry", name, origin, declares: origin === "configuration" ? undefined : declared }];
}

function decidersOfClause({ number, label, entry, tenant, rule }: MatchedRule): Decider[] {
  if (number === undefined) return [{ kind: "entry", name: entry ?? label, origin: "configuration" }];
  const decider = { kind: "rule", number, match: label } as const;
  if (tenant === undefined) return [decider];
  return [
    decider,
    { kind: "tenant", name: tenant, region: rule.region, allowed_regions: rule.allowed_regions?.slice() },
  ];
}
