import { KeywardError } from "../../core/errors.js";
import type { AuthorizedContext } from "../context.js";
import { type CompiledEntry, sourcesOf } from "../entries/compiled-entry.js";
import { staysWithOperator } from "./authors.js";

/** Code could ignore a list of destinations, so it gets a placeholder, unless the operator has waived the list. */
export function checkFreeCode(context: AuthorizedContext): void {
  const { compiled, request, withheldFromAuthor } = context;
  const { destinations, openToFreeCode } = compiled.summary;
  if (!request.forFreeCode || destinations.length === 0) return;
  if (openToFreeCode && !withheldFromAuthor) {
    context.waiver = "allow_free_code";
    context.detail = { ...context.detail, waiver: context.waiver };
  } else if (request.canUsePlaceholder && (staysWithOperator(compiled) || !isLimitedByOperator(compiled))) {
    context.asPlaceholder = true;
    context.detail = { ...context.detail, code_gets: "placeholder" };
  } else {
    context.detail = { ...context.detail, destination: "free code" };
    throw new KeywardError(
      "destination_forbidden",
      `\`${compiled.entry.name}\` is limited to certain destinations, which a playbook's own code could ignore.`,
      request.canUsePlaceholder
        ? "Name the operator's entry itself: no placeholder can hide a secret that a playbook's entry reshapes, renames or makes `public`."
        : "Use it in `http` or `postgres`, or in `python`, `shell` or `duckdb` on the sandbox's private network. Or ask the operator for `allow_free_code`.",
    );
  }
}

/** Destinations that only the playbook sets do not count: it has no reason to get round its own limit. */
function isLimitedByOperator(compiled: CompiledEntry): boolean {
  if (compiled.origin !== "playbook") return compiled.summary.destinations.length > 0;
  const sources = sourcesOf(compiled).filter((source) => source !== compiled.login);
  return compiled.clauses.some(({ rule }) => rule.destinations !== undefined) || sources.some(isLimitedByOperator);
}
