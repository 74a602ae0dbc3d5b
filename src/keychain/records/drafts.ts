import type { Grounds } from "../../audit/grounds.js";
import type { AuditDraft, AuditOutcome, ReadDraft } from "../../audit/record.js";
import type { KeywardError } from "../../core/errors.js";
import type { Json, JsonObject } from "../../core/json.js";
import type { Policy } from "../../residency/decide.js";
import { builtInGeography } from "../../residency/geography.js";
import { combine } from "../../residency/rules.js";
import type { ResolveContext } from "../context.js";
import { MAX_NAME_LENGTH } from "../entries/schema.js";
import type { CredentialUse } from "../resolver-types.js";
import { groundsOfDecision, groundsOfError, ruleNumbersOf } from "./grounds.js";
import { provenanceOf } from "./provenance.js";

/** What every record of one configuration has in common. */
export interface RecordContext {
  readonly serverRegion: string | undefined;
  readonly digest: string;
}

/** The policy that decided a request, or as much of it as was known when the request stopped. */
export function decidingPolicy(
  { decisions, compiled, declared }: ResolveContext,
  serverRegion: string | undefined,
): Policy {
  return (
    (decisions?.deciding.compiled ?? compiled)?.policy ??
    combine(declared.entry, [], declared.entry.region, { serverRegion, geography: builtInGeography })
  );
}

export function draftOf(
  context: ResolveContext,
  server: RecordContext,
  outcome: AuditOutcome,
  error?: KeywardError,
): ReadDraft {
  const { request, compiled, resolved } = context;
  const policy = decidingPolicy(context, server.serverRegion);
  return {
    request_id: context.requestId,
    operation: context.operation,
    outcome,
    code: error?.code,
    name: request.name.slice(0, MAX_NAME_LENGTH),
    provider: compiled?.summary.provider ?? null,
    refs: compiled?.summary.refs ?? [],
    endpoint: context.brokerRegion === undefined ? (resolved?.endpoint ?? compiled?.summary.endpoint) : undefined,
    client: request.caller.name,
    client_address: request.caller.origin?.address,
    traceparent: request.caller.origin?.traceparent,
    execution_id: request.executionId,
    step: request.step,
    residency: policy.mode,
    rules: compiled?.summary.rules ?? [],
    home_region: policy.home ?? null,
    allowed_regions: policy.places,
    server_region: server.serverRegion ?? null,
    client_region: request.caller.region ?? null,
    region_source: request.caller.region === undefined ? null : (request.caller.regionSource ?? null),
    broker_region: context.operation === "broker_serve" ? server.serverRegion : context.brokerRegion,
    cached: resolved?.cached ?? false,
    policy_digest: server.digest,
    fixture: request.fixtures && true,
    crossing: crossingMark(outcome, policy, context, server.serverRegion),
    detail: detailOf(context, outcome === "allowed" ? undefined : groundsOf(context, server, outcome, error)),
  };
}

function groundsOf(
  context: ResolveContext,
  { serverRegion }: RecordContext,
  outcome: AuditOutcome,
  error: KeywardError | undefined,
): Grounds {
  if (error) return groundsOfError(context, serverRegion, error);
  if (context.decisions && outcome !== "failed")
    return groundsOfDecision(context.decisions.deciding, context, serverRegion);
  return { cause: "cancelled", reason: "The request was cancelled before its value arrived.", decided_by: [] };
}

/** The record of what the holder of a released credential did with it, or was stopped from doing. */
export function draftOfUse(receipt: ReadDraft, { destination, outcome }: CredentialUse): AuditDraft {
  if (outcome === "forbidden") {
    const reason = `The secret may not go to ${destination}, and was not sent there.`;
    const detail = { ...withoutGrounds(receipt.detail), destination, cause: "destination", reason };
    return { ...receipt, outcome, code: "destination_forbidden", detail };
  }
  // As a read it would be counted as a second release.
  const { request_id, name, client, execution_id, step = null, fixture } = receipt;
  const detail = { destination, step, ...(fixture && { fixture }) };
  return { request_id, operation: "connection", outcome, name, client, execution_id, detail };
}

/** A record has one home, so a source from another home gets its own, or no report on that region would show it. */
export function draftsOfOtherHomes(context: ResolveContext, main: ReadDraft): ReadDraft[] {
  const homes = new Set([main.home_region]);
  const { rule_numbers, ...shared } = withoutGrounds(main.detail);
  return (context.decisions?.all ?? []).flatMap((each) => {
    const { compiled, decision } = each;
    const { entry, policy, summary } = compiled;
    if (policy.home === undefined || !policy.homeIsNamed || homes.has(policy.home)) return [];
    homes.add(policy.home);
    const serverRegion = main.server_region ?? undefined;
    const grounds = decision.outcome === "allowed" ? undefined : groundsOfDecision(each, context, serverRegion);
    return {
      ...main,
      outcome: decision.outcome,
      name: entry.name,
      provider: summary.provider ?? null,
      refs: summary.refs,
      endpoint: summary.endpoint,
      rules: summary.rules,
      residency: policy.mode,
      home_region: policy.home,
      allowed_regions: policy.places,
      broker_region: decision.outcome === "brokered" ? policy.home : undefined,
      crossing: crossingMark(decision.outcome, policy, context, serverRegion),
      detail: {
        ...shared,
        ...(grounds as JsonObject | undefined),
        ...(summary.sharesGlob && { rule_numbers: ruleNumbersOf(compiled) }),
        basis: provenanceOf(compiled) ?? null,
        source_of: main.name,
      },
    };
  });
}

/** Reports find the other releases by their outcome. An unknown region counts once someone has named the home. */
function crossingMark(
  outcome: AuditOutcome,
  { home, homeIsNamed, domestic }: Policy,
  { request, withheldFromAuthor }: ResolveContext,
  serverRegion: string | undefined,
): true | undefined {
  if (outcome !== "allowed" || home === undefined || request.fixtures) return undefined;
  const left = (region: string | undefined): boolean => (region === undefined ? homeIsNamed : !domestic.has(region));
  const authorLeft = !withheldFromAuthor && request.authors?.some(({ region }) => left(region));
  return left(serverRegion) || left(request.caller.region) || authorLeft || undefined;
}

function withoutGrounds({ cause, reason, decided_by, ...rest }: JsonObject = {}): JsonObject {
  return rest;
}

function detailOf(
  { request, compiled, decisions, resolved, detail }: ResolveContext,
  grounds: Grounds | undefined,
): JsonObject | undefined {
  const facts = { ...detail };
  if (grounds) Object.assign(facts, grounds);
  if (compiled?.summary.sharesGlob) facts.rule_numbers = ruleNumbersOf(compiled);
  const provenance = compiled && provenanceOf(compiled);
  if (provenance) facts.basis = provenance;
  if (request.recipient !== undefined) facts.delivery = "sealed";
  else if (request.inProcess) facts.delivery = "in_process";
  const { exception, decision } = decisions?.deciding ?? {};
  if (exception && decision?.outcome !== "denied") {
    facts.exception = { id: exception.id, owner: exception.owner, reason: exception.reason };
  }
  if (request.starter) facts.starter = request.starter.name;
  if (resolved?.stale) facts.stale = true;
  // The keys that are undefined are dropped when the record is written.
  if (resolved?.versions?.length) facts.versions = resolved.versions as unknown as Json;
  if (resolved?.replicaRegion !== undefined) facts.replica_region = resolved.replicaRegion;
  return Object.keys(facts).length > 0 ? facts : undefined;
}
