import type { Author } from "../../core/caller.js";
import type { KeywardError } from "../../core/errors.js";
import { isConnectionFact } from "../../core/mask/parts.js";
import type { Policy } from "../../residency/decide.js";
import type { AuthorizedContext } from "../context.js";
import type { CompiledEntry } from "../entries/compiled-entry.js";
import { AccessRefusal } from "./refusal.js";
import { type Decisions, type EntryDecision, type ExceptionFinder, decisionsOf } from "./residency.js";

/**
 * Whoever wrote a playbook can make it print what it holds. So if an author may not read a strict secret, it is released
 * only where keyward itself sends it: as a placeholder or through `auth:`, to the operator's destinations.
 */
export function checkAuthors(context: AuthorizedContext, findException: ExceptionFinder): void {
  const { compiled, decisions, request } = context;
  const { authors = [], forFreeCode, canUsePlaceholder, throughAuth } = request;
  const barred = authors.find((author) => decisions.all.some((each) => !mayRead(author, each.compiled.policy)));
  const named = barred ?? authors[0];
  if (!named) return;
  const others = authors
    .filter((author) => author !== named)
    .map(({ name, region, sealedOnly }) => ({
      name,
      region: region ?? null,
      ...(sealedOnly && { sealed_only: true }),
    }));
  const withholdable = (forFreeCode ? canUsePlaceholder : throughAuth) === true && isUnchanged(compiled);
  context.detail = {
    ...context.detail,
    author: named.name,
    author_region: named.region ?? null,
    ...(named.sealedOnly && { author_sealed_only: true }),
    ...(others.length > 0 && { other_authors: others }),
    ...(withholdable && { withholdable }),
  };
  if (!barred) return;
  if (!withholdable || !hasOperatorDestinations(compiled)) {
    const excepted = underExceptions(authors, decisions, findException);
    if (!excepted) throw denial(compiled, barred);
    context.decisions = excepted;
    return;
  }
  context.detail = { ...context.detail, withheld_from_author: true };
  context.withheldFromAuthor = true;
}

export function mayRead({ region, sealedOnly }: Author, policy: Policy): boolean {
  return policy.mode !== "strict" || (!sealedOnly && region !== undefined && policy.allowed.includes(region));
}

/** The decisions when each author who may not read a secret has an exception for it. Undefined when one has none. */
function underExceptions(authors: readonly Author[], { all }: Decisions, find: ExceptionFinder): Decisions | undefined {
  const excepted: EntryDecision[] = [];
  for (const each of all) {
    const exceptions = authors
      .filter((author) => !mayRead(author, each.compiled.policy))
      .map(({ name, sealedOnly }) => (sealedOnly ? undefined : find(each.exceptionEntries, name)));
    if (exceptions.includes(undefined)) return undefined;
    const [exception] = exceptions;
    const decision = each.decision.outcome === "allowed" ? ({ outcome: "excepted" } as const) : each.decision;
    excepted.push(exception ? { ...each, decision, exception } : each);
  }
  return decisionsOf(excepted);
}

/** Whether the operator limits where the value goes. What the playbook says of its own entries does not count. */
export function staysWithOperator(compiled: CompiledEntry): boolean {
  return isUnchanged(compiled) && hasOperatorDestinations(compiled);
}

function hasOperatorDestinations({ origin, base, clauses, summary }: CompiledEntry): boolean {
  if (origin !== "playbook") return summary.destinations.length > 0;
  return base ? hasOperatorDestinations(base) : clauses.some(({ rule }) => rule.destinations !== undefined);
}

/** Whether the playbook's own entries only name the secret, and neither reshape nor show it. */
function isUnchanged(compiled: CompiledEntry): boolean {
  const { origin, form, base, inputs } = compiled;
  if (origin !== "playbook") return true;
  if (!["provider", "credential", "bearer"].includes(form) || inputs.length > 0 || showsSecret(compiled)) return false;
  return !base || isUnchanged(base);
}

/** A public key or a connection fact is never hidden, so an entry could show a password by calling it `host`. */
function showsSecret({ entry }: CompiledEntry): boolean {
  const isRenamed = ([key, reference]: [string, unknown]): boolean =>
    isConnectionFact(key) && !isConnectionFact(/#(\w+)$/.exec(String(reference))?.[1] ?? "");
  return (entry.public?.length ?? 0) > 0 || Object.entries(entry.map ?? {}).some(isRenamed);
}

function denial({ entry }: CompiledEntry, { name, region, sealedOnly }: Author): KeywardError {
  const why = sealedOnly
    ? "may only receive sealed replies"
    : `is in ${region === undefined ? "an unknown region" : `'${region}'`}`;
  return new AccessRefusal(
    { cause: "author", client: name },
    "residency_violation",
    `Residency violation: credential '${entry.name}' is strict, and this playbook's author, \`${name}\`, ${why}.`,
    "Register the playbook from an allowed region. Or have the operator give the entry `destinations`, and use it through `auth:` or in code.",
  );
}
