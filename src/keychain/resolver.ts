import type { KeyObject } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { AuditWriter, ReadDraft } from "../audit/record.js";
import { credentialObject } from "../core/credential-object.js";
import type { Credential } from "../core/credential.js";
import { asKeywardError } from "../core/errors.js";
import { untilAborted } from "../core/http-exchange.js";
import { stringifyJson } from "../core/json.js";
import { parseRecipient, seal } from "../core/sealed.js";
import { type AuthorizedContext, type ResolveContext, authorize, outcomeOfError } from "./access/authorize.js";
import { brokerDecision } from "./access/residency.js";
import { Fetcher, standsForToken } from "./fetch/fetcher.js";
import { credentialOf } from "./fetch/resolved-value.js";
import type { ResolverObserver } from "./keychain-types.js";
import { explainRefusal } from "./plan.js";
import { Precedents } from "./precedents.js";
import { draftOf, draftsOfOtherHomes } from "./records/drafts.js";
import type { Release, SealedRelease } from "./resolver-types.js";
import type { ConfigSnapshot } from "./snapshot.js";

/** What a request came to, and the record that must be durable before its caller learns of it. */
type Ending = { readonly draft: ReadDraft } & (
  { readonly release: Release | SealedRelease } | { readonly error: unknown }
);

/** The fixed order of every request: admit, read, commit the record, release. */
export class Door {
  readonly #recipients = new LRUCache<string, KeyObject>({ max: 4_096, memoMethod: (key) => parseRecipient(key) });
  readonly #plainPrecedents = new Precedents();
  readonly #sealedPrecedents = new Precedents();

  constructor(
    private readonly audit: AuditWriter,
    private readonly observers: readonly ResolverObserver[],
  ) {}

  /** `precondition` refuses, with a record, what a route knows to be wrong besides. */
  async pass(
    context: ResolveContext,
    snapshot: ConfigSnapshot,
    precondition?: () => void,
  ): Promise<Release | SealedRelease> {
    const { recipient, signal } = context.request;
    const precedents = recipient === undefined ? this.#plainPrecedents : this.#sealedPrecedents;
    let ending: Ending;
    try {
      precondition?.();
      authorize(context, snapshot.entryCache, snapshot);
      signal?.throwIfAborted();
      const key = recipient === undefined ? undefined : this.#recipients.memo(recipient);
      const precedent = precedents.find(context);
      if (precedent) {
        context.resolved = precedent.resolved;
        ending = { draft: precedent.draft, release: this.#release(context, snapshot, precedent.credential, key) };
      } else {
        const work = this.#obtain(context, snapshot, key);
        const release = await (signal ? untilAborted(work, signal) : work);
        ending = { draft: draftOf(context, snapshot, release.outcome), release };
        precedents.keep(context, ending.draft);
      }
    } catch (thrown) {
      ending = await refusal(context, snapshot, thrown);
    }

    try {
      await this.#record(context, ending.draft);
    } catch (error) {
      this.#report({ ...ending.draft, outcome: "failed", code: asKeywardError(error).code });
      throw error;
    }
    this.#report(ending.draft);
    if ("release" in ending) return ending.release;
    throw ending.error;
  }

  async #obtain(
    context: AuthorizedContext,
    snapshot: ConfigSnapshot,
    key: KeyObject | undefined,
  ): Promise<Release | SealedRelease> {
    const { compiled, request } = context;
    const policy = brokerDecision(context.decisions, compiled)?.compiled.policy;
    if (request.recipient !== undefined && policy && !request.fixtures) {
      const read = { context, compiled, policy, asToken: wantsToken(context) };
      const { expires_at: expiry, ...sealed } = await snapshot.dependencies.brokering.askFor(request.recipient, read);
      return { ...released(context), sealed, expiresAt: expiry === undefined ? undefined : Date.parse(expiry) };
    }
    context.resolved = await new Fetcher(snapshot.dependencies, context).fetch(compiled, wantsToken(context));
    return this.#release(context, snapshot, credentialOf(compiled, context.resolved), key);
  }

  #release(
    context: AuthorizedContext,
    snapshot: ConfigSnapshot,
    credential: Credential,
    key?: KeyObject,
  ): Release | SealedRelease {
    const { name, requestId, outcome, region } = released(context);
    const { expiresAt } = credential;
    if (key) {
      const sealed = seal(Buffer.from(stringifyJson(credentialObject({ credential, requestId }))), key);
      return { name, requestId, outcome, region, expiresAt, sealed };
    }
    const recordRefusal = (destination: string): Promise<void> => {
      const refused = { ...context, detail: { ...context.detail, destination } };
      return this.audit.append(draftOf(refused, snapshot, "forbidden", "destination_forbidden"));
    };
    const { confinedTo } = context.compiled.summary;
    return { name, requestId, outcome, region, expiresAt, credential, confinedTo, recordRefusal };
  }

  #record(context: ResolveContext, draft: ReadDraft): Promise<unknown> {
    const { resolved, decisions, requestId } = context;
    const hasSources = resolved !== undefined && draft.outcome !== "failed" && (decisions?.all.length ?? 0) > 1;
    if (!hasSources) return this.audit.append(draft, requestId);
    return Promise.all([draft, ...draftsOfOtherHomes(context, draft)].map((each) => this.audit.append(each)));
  }

  #report({ provider, home_region, outcome, code }: ReadDraft): void {
    for (const observer of this.observers) {
      observer.resolved({ provider: provider ?? undefined, region: home_region ?? undefined, outcome, code });
    }
  }
}

async function refusal(context: ResolveContext, snapshot: ConfigSnapshot, thrown: unknown): Promise<Ending> {
  const { signal } = context.request;
  if (signal?.aborted && thrown === signal.reason) {
    context.detail = { ...context.detail, cancelled: true };
    return { draft: draftOf(context, snapshot, "failed"), error: thrown };
  }
  const error = await explainRefusal(context, asKeywardError(thrown), snapshot.dependencies);
  return { draft: draftOf(context, snapshot, outcomeOfError(error.code), error.code), error };
}

function wantsToken({ request, compiled }: AuthorizedContext): boolean {
  return request.asToken === true || standsForToken(compiled);
}

function released({ request, requestId, decisions }: AuthorizedContext): Omit<SealedRelease, "sealed"> {
  const { compiled, decision } = decisions.deciding;
  // `admit` has thrown for a denial.
  const outcome = decision.outcome as Release["outcome"];
  return { name: request.name, requestId, outcome, region: compiled.policy.home };
}
