import type { Caller } from "../../../core/caller.js";
import type { ResolveRequest, Resolver } from "../../../keychain/resolver-types.js";

/** The resolver judges one `starter` beside the caller. Of several, this names one that it will refuse, if any. */
export async function boundByStarters<Request extends ResolveRequest>(
  resolver: Resolver,
  request: Request,
  [first, ...others]: readonly Caller[] = [],
): Promise<Request> {
  for (const starter of others) {
    if ((await resolver.plan({ ...request, starter })).outcome === "forbidden") return { ...request, starter };
  }
  return first ? { ...request, starter: first } : request;
}
