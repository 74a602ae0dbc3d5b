import { KeywardError } from "../../core/errors.js";
import type { AuthorizedContext } from "../context.js";

/** Code could ignore a list of destinations, so it gets a placeholder, unless the operator has waived the list. */
export function checkFreeCode(context: AuthorizedContext): void {
  const { compiled, request, withheldFromAuthor } = context;
  const { destinations, openToFreeCode } = compiled.summary;
  if (!request.forFreeCode || destinations.length === 0) return;
  if (openToFreeCode && !withheldFromAuthor) {
    context.waiver = "allow_free_code";
    context.detail = { ...context.detail, waiver: context.waiver };
  } else if (request.canUsePlaceholder) {
    context.asPlaceholder = true;
    context.detail = { ...context.detail, code_gets: "placeholder" };
  } else {
    context.detail = { ...context.detail, destination: "free code" };
    throw new KeywardError(
      "destination_forbidden",
      `\`${compiled.entry.name}\` is limited to certain destinations, which a playbook's own code could ignore.`,
      "Use it in a tool such as `http` or `postgres`, or ask the operator for `allow_free_code` on its entry or rule.",
    );
  }
}
