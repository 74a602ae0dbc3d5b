import { asResolveReply, openReply } from "../../client/resolve-reply.js";
import { hasCode } from "../../core/errors.js";
import { newKeyPair } from "../../core/sealed.js";
import type { ServerConnection } from "./connection.js";
import type { OpenedRelease, ReadOptions, SecretsTarget } from "./types.js";

export function remoteSecrets(server: ServerConnection): SecretsTarget {
  /** Always sealed: only a sealed reply can be brokered. */
  async function resolve(name: string, { workload, forFreeCode, signal }: ReadOptions): Promise<OpenedRelease> {
    const keys = newKeyPair();
    const body = { name, workload, for_free_code: forFreeCode, recipient: keys.publicKey };
    const reply = asResolveReply(await server.read("/v1/resolve", { body, signal }));
    const credential = openReply(reply, name, keys);
    const { outcome, region, stale, request_id: requestId } = reply;
    const { expiresAt } = credential;
    return { name, credential, outcome, region: region ?? undefined, expiresAt, stale, requestId };
  }

  return {
    async resolve(names, options) {
      let notFound: unknown;
      for (const name of names) {
        try {
          return await resolve(name, options);
        } catch (error) {
          if (!hasCode(error, "entry_not_found")) throw error;
          notFound ??= error;
        }
      }
      throw notFound;
    },
    revoke: (body) => server.send("/v1/revoke", { body, slow: true }),
    async watch(names, { workload, signal }) {
      const lines = server.stream("/v1/watch", { body: { names, workload }, signal });
      await lines.next();
      return { changed: lines.next().catch(() => undefined) };
    },
  };
}
