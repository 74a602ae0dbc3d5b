import type { ReadDraft } from "../audit/record.js";
import type { Caller } from "../core/caller.js";
import type { Credential } from "../core/credential.js";
import type { AuthorizedContext } from "./access/authorize.js";
import type { CompiledEntry } from "./entries/compiled-entry.js";
import { type ResolvedValue, credentialOf } from "./fetch/resolved-value.js";

/** What one caller's cache hit came to. */
export interface Precedent {
  readonly resolved: ResolvedValue;
  readonly credential: Credential;
  readonly draft: ReadDraft;
}

/**
 * Saves putting the same credential and record together again when a caller asks for the same thing. It is asked only
 * after policy has been judged, and answers only while the cache still holds the very same copies.
 */
export class Precedents {
  // Held weakly, so that no value outstays the cache's own bounds for long.
  readonly #known = new WeakMap<CompiledEntry, WeakMap<Caller, WeakRef<Precedent>>>();

  find(context: AuthorizedContext): Precedent | undefined {
    if (!isSimple(context)) return undefined;
    const precedent = this.#known.get(context.compiled)?.get(context.request.caller)?.deref();
    return precedent?.resolved.isStillCached?.() ? precedent : undefined;
  }

  keep(context: AuthorizedContext, draft: ReadDraft): void {
    const { compiled, resolved, request } = context;
    if (!resolved?.isStillCached || !isSimple(context)) return;
    const precedent = new WeakRef({ resolved, credential: credentialOf(compiled, resolved), draft });
    this.#known.set(compiled, (this.#known.get(compiled) ?? new WeakMap()).set(request.caller, precedent));
  }
}

/** Nothing but the compiled and the caller bears on its value or its record. */
function isSimple({ operation, compiled, decisions, request }: AuthorizedContext): boolean {
  const { executionId, step, starter, fixtures, inProcess, asToken } = request;
  return (
    operation === "resolve" &&
    compiled.form === "provider" &&
    decisions.all.length === 1 &&
    (executionId ?? step ?? starter ?? fixtures ?? inProcess ?? asToken) === undefined
  );
}
