import { hasCode } from "../core/errors.js";
import type { Mount } from "../providers/backend.js";
import { authorize } from "./access/authorize.js";
import { newContext } from "./context.js";
import type { ResolveRequest } from "./resolver-types.js";
import type { ConfigSnapshot } from "./snapshot.js";

/** Asks the provider that a resolve would read from. A request that residency denies causes no call. */
export async function mountOf(request: ResolveRequest, snapshot: ConfigSnapshot): Promise<Mount | undefined> {
  const context = newContext(request, snapshot.entryCache);
  try {
    authorize(context, snapshot.entryCache, snapshot);
  } catch (error) {
    // A client may ask about a mount itself, while its grants name only secrets inside it.
    if (!hasCode(error, "forbidden")) return undefined;
  }
  if (context.compiled?.summary.confinedTo?.includes(snapshot.serverRegion ?? "") === false) return undefined;
  return context.compiled?.reading?.parts[0]?.location.mount();
}
