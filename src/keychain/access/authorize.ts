import type { AuditOutcome } from "../../audit/record.js";
import { hasRole } from "../../core/caller.js";
import type { ErrorCode } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import { violation } from "../../residency/violation.js";
import type { AuthorizedContext, ResolveContext } from "../context.js";
import type { CompiledEntry } from "../entries/compiled-entry.js";
import type { EntryCache } from "../entries/entry-cache.js";
import { checkAuthors } from "./authors.js";
import { checkFreeCode } from "./free-code.js";
import { checkGrants, checkGuestGrants, notGranted, pinWorkload, ungranted } from "./grants.js";
import { checkPeer } from "./peers.js";
import { AccessRefusal } from "./refusal.js";
import { type ExceptionFinder, type ServerSituation, decideAll } from "./residency.js";

/** Renders the references, checks the grants and decides residency, in that order and with no call. */
export function authorize(
  context: ResolveContext,
  entryCache: EntryCache,
  server: ServerSituation,
): asserts context is AuthorizedContext {
  const { caller, starter, recipient, inProcess = false, fromPeer } = context.request;
  if (fromPeer) checkPeer(caller, fromPeer.expected_entry_region, server);
  const given = context.request.workload ?? {};
  const workload = pinWorkload(caller, starter ? pinWorkload(starter, given) : given);
  const compiled = (context.compiled = compile(context, entryCache, workload));

  if (starter) {
    checkGrants(starter, compiled);
    checkGuestGrants(caller, starter, compiled);
  } else checkGrants(caller, compiled);
  const sealed = recipient !== undefined || inProcess;
  if (caller.sealedOnly && !sealed) {
    const message = `The client \`${caller.name}\` may only receive sealed replies.`;
    const check = { cause: "sealed_only", client: caller.name } as const;
    throw new AccessRefusal(check, "forbidden", message, "Send an X25519 public key as `recipient`.");
  }

  const situation = {
    serverRegion: server.serverRegion,
    brokering: server.brokering,
    brokers: server.brokers,
    clientRegion: caller.region,
    callerIsPeer: hasRole(caller, "peer"),
    sealed,
  };
  const findException: ExceptionFinder = (entries, client) =>
    entries.map((entry) => entryCache.live.exceptions.find(entry, client, workload, Date.now())).find(Boolean);
  context.decisions = decideAll(compiled, situation, inProcess && recipient === undefined, (entries) =>
    findException(entries, caller.name),
  );
  const { decision, compiled: deciding } = context.decisions.deciding;
  if (decision.outcome === "denied") throw violation(deciding.entry.name, deciding.policy, situation, decision.cause);

  checkAuthors(context as AuthorizedContext, findException);
  checkFreeCode(context as AuthorizedContext);
}

export function outcomeOfError(code: ErrorCode): Extract<AuditOutcome, "denied" | "forbidden" | "failed"> {
  if (code === "residency_violation") return "denied";
  return code === "forbidden" || code === "destination_forbidden" ? "forbidden" : "failed";
}

function compile(
  { request, declared }: ResolveContext,
  entryCache: EntryCache,
  workload: Readonly<JsonObject>,
): CompiledEntry {
  const { caller, entries } = request;
  try {
    return entryCache.compile(declared, entries, workload);
  } catch (error) {
    // What is wrong with an operator's entry is told only to those who may use it.
    const { name } = declared.entry;
    const hidden =
      declared.origin === "configuration" && ungranted(caller.allow, declared.origin, name, []) !== undefined;
    throw hidden ? notGranted(caller, name) : error;
  }
}
