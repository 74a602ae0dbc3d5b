import type { KeyObject } from "node:crypto";
import { LRUCache } from "lru-cache";
import { type AuditWriter, type ReadDraft, administrative } from "../audit/record.js";
import { credentialObject } from "../core/credential-object.js";
import { asKeywardError } from "../core/errors.js";
import { untilAborted } from "../core/http-exchange.js";
import { stringifyJson } from "../core/json.js";
import { newKeyPairInBackground, parseRecipient, seal } from "../core/sealed.js";
import { authorize, outcomeOfError } from "./access/authorize.js";
import { brokerDecision } from "./access/residency.js";
import { type AnyRequest, type AuthorizedContext, type ResolveContext, newContext } from "./context.js";
import { Fetcher, standsForToken } from "./fetch/fetcher.js";
import { credentialOf } from "./fetch/resolved-value.js";
import type { ResolverObserver } from "./keychain-types.js";
import { explainRefusal, plan } from "./plan.js";
import { draftOf, draftOfUse, draftsOfOtherHomes } from "./records/drafts.js";
import type {
  CredentialUse,
  Plan,
  RefusedConnection,
  Release,
  ResolveRequest,
  Resolver,
  SealedRelease,
} from "./resolver-types.js";
import type { ConfigSnapshot } from "./snapshot.js";

const MAX_RECIPIENT_KEYS = 4_096;

/** A request's result, and the record that must be durable before the caller gets it. */
type Result = { readonly draft: ReadDraft } & (
  { readonly release: Release | SealedRelease } | { readonly error: unknown }
);

/** Where every secret is resolved. The order is fixed: find the entry, authorize, fetch, commit the record, release. */
export class KeychainResolver implements Resolver {
  /** Parsed public keys, by their base64 text. */
  readonly #recipientKeys = new LRUCache<string, KeyObject>({
    max: MAX_RECIPIENT_KEYS,
    memoMethod: (key) => parseRecipient(key),
  });

  constructor(
    /** The configuration in force, which a reload replaces. */
    public snapshot: ConfigSnapshot,
    private readonly audit: AuditWriter,
    private readonly observers: readonly ResolverObserver[],
  ) {}

  resolve(request: AnyRequest & { readonly recipient: string }): Promise<SealedRelease>;
  resolve(request: ResolveRequest): Promise<Release>;
  async resolve(request: AnyRequest): Promise<Release | SealedRelease> {
    const { snapshot } = this;
    const { signal } = request;
    const context = newContext(request, snapshot.entryCache);
    let result: Result;
    try {
      authorize(context, snapshot.entryCache, snapshot);
      signal?.throwIfAborted();
      const fetching = this.#fetch(context, snapshot);
      result = await (signal ? untilAborted(fetching, signal) : fetching);
    } catch (thrown) {
      result = await refusal(context, snapshot, thrown);
    }

    try {
      await this.#record(context, result.draft);
    } catch (error) {
      this.#report({ ...result.draft, outcome: "failed", code: asKeywardError(error).code });
      throw error;
    }
    this.#report(result.draft);
    if ("release" in result) return result.release;
    throw result.error;
  }

  plan(request: AnyRequest): Promise<Plan> {
    return plan(newContext(request, this.snapshot.entryCache), this.snapshot);
  }

  recordUse(receipt: ReadDraft, use: CredentialUse): Promise<void> {
    return this.audit.append(draftOfUse(receipt, use));
  }

  recordRefusedConnection({ client, executionId, step, destination }: RefusedConnection): Promise<void> {
    const draft = administrative("connection", {
      client,
      name: destination,
      detail: { destination, step: step ?? null },
    });
    return this.audit.append({
      ...draft,
      outcome: "forbidden",
      code: "destination_forbidden",
      execution_id: executionId,
    });
  }

  async #fetch(context: AuthorizedContext, snapshot: ConfigSnapshot): Promise<Result> {
    const { compiled, decisions, request, requestId } = context;
    const { name, recipient } = request;
    const key = recipient === undefined ? undefined : this.#recipientKeys.memo(recipient);
    const asToken = request.asToken === true || standsForToken(compiled);
    // `authorize` has thrown for a denial.
    const outcome = decisions.deciding.decision.outcome as Release["outcome"];
    const region = decisions.deciding.compiled.policy.home;

    const policy = brokerDecision(decisions, compiled)?.compiled.policy;
    if (recipient !== undefined && policy && !request.fixtures) {
      const read = { context, compiled, policy, asToken };
      const {
        expires_at: expiry,
        stale,
        versions,
        ...sealed
      } = await snapshot.dependencies.broker.askFor(recipient, read);
      const expiresAt = expiry === undefined ? undefined : Date.parse(expiry);
      context.detail = { ...context.detail, ...(stale && { stale }), ...(versions && { versions: [...versions] }) };
      return {
        draft: draftOf(context, snapshot, outcome),
        release: { name, requestId, outcome, region, expiresAt, stale, versions, sealed },
      };
    }

    context.resolved = await new Fetcher(snapshot.dependencies, context).fetch(compiled, asToken);
    const credential = credentialOf(compiled, context.resolved);
    const { expiresAt } = credential;
    const { versions } = context.resolved;
    const stale = context.resolved.stale === true || undefined;
    const draft = draftOf(context, snapshot, outcome);
    if (key) {
      const plaintext = Buffer.from(stringifyJson(credentialObject({ credential, requestId, stale })));
      const sealed = seal(plaintext, key, await newKeyPairInBackground());
      return { draft, release: { name, requestId, outcome, region, expiresAt, stale, versions, sealed } };
    }
    const { asPlaceholder, withheldFromAuthor } = context;
    const { confinedTo } = compiled.summary;
    return {
      draft,
      release: {
        name,
        requestId,
        outcome,
        region,
        expiresAt,
        stale,
        versions,
        credential,
        confinedTo,
        asPlaceholder,
        withheldFromAuthor,
        receipt: draft,
      },
    };
  }

  #record(context: ResolveContext, draft: ReadDraft): Promise<unknown> {
    const { resolved, decisions } = context;
    const hasSources = resolved !== undefined && draft.outcome !== "failed" && (decisions?.all.length ?? 0) > 1;
    if (!hasSources) return this.audit.append(draft);
    return Promise.all([draft, ...draftsOfOtherHomes(context, draft)].map((each) => this.audit.append(each)));
  }

  #report({ provider, home_region, outcome, code }: ReadDraft): void {
    for (const observer of this.observers) {
      observer.resolved({ provider: provider ?? undefined, region: home_region ?? undefined, outcome, code });
    }
  }
}

async function refusal(context: ResolveContext, snapshot: ConfigSnapshot, thrown: unknown): Promise<Result> {
  const { signal } = context.request;
  if (signal?.aborted && thrown === signal.reason) {
    context.detail = { ...context.detail, cancelled: true };
    return { draft: draftOf(context, snapshot, "failed"), error: thrown };
  }
  const error = await explainRefusal(context, asKeywardError(thrown), snapshot.dependencies);
  return { draft: draftOf(context, snapshot, outcomeOfError(error.code), error), error };
}
