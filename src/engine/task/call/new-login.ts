import type { Call, CallResult } from "../call-types.js";

/** A call of these is one request, of which a 401 has left no effect. Any other kind gets the new token when retried. */
const REPEATABLE_KINDS = ["http", "gateway", "gcs"];
const MOST_REMEMBERED = 100;

/** A service may revoke a minted token before it expires. After a 401, the call is made once more with a new one. */
export async function withNewLogin({ task, history }: Call, perform: () => Promise<CallResult>): Promise<CallResult> {
  const first = await perform();
  const refused = refusedTokensOf(first).filter((id) => !history.refusedWhenNew?.includes(id));
  if (refused.length === 0) return first;
  history.refusedTokens = withLatest(history.refusedTokens, refused);
  if (!REPEATABLE_KINDS.includes(task.kind)) return first;

  const second = await perform();
  history.refusedWhenNew = withLatest(history.refusedWhenNew, refusedTokensOf(second));
  return second;
}

function refusedTokensOf({ outcome, used }: CallResult): string[] {
  const isRefused = outcome.status === "error" && outcome.error.status === 401;
  return isRefused ? used.flatMap(({ tokenIds = [] }) => tokenIds) : [];
}

function withLatest(earlier: readonly string[] | undefined, ids: readonly string[]): string[] {
  return [...new Set([...ids, ...(earlier ?? [])])].slice(0, MOST_REMEMBERED);
}
