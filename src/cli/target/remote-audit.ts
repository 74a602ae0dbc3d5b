import type { ClockJump } from "../../audit/clock-jumps.js";
import { jumpsIn } from "../../audit/evidence/coverage.js";
import { writeExport } from "../../audit/evidence/export-files.js";
import { type ChainState, lastPruned } from "../../audit/evidence/index.js";
import { MANIFEST, type Manifest } from "../../audit/evidence/manifest.js";
import type { AuditFilter } from "../../audit/filter.js";
import type { FeedItem, FeedOptions } from "../../audit/list.js";
import type { AuditRecord } from "../../audit/record.js";
import { whatIf } from "../../audit/report.js";
import { type ServerConnection, query } from "./connection.js";
import type { AuditTarget } from "./types.js";

export function remoteAudit(server: ServerConnection): AuditTarget {
  const chains = (): Promise<{ region: string | null; chains: ChainState[]; clock_jumps?: ClockJump[] }> =>
    server.read("/v1/audit/chains");
  const slowly = <T>(path: string, body?: object): Promise<T> => server.read(path, { body, slow: true });

  async function* feed(filter: AuditFilter, { cursor, follow }: FeedOptions): AsyncGenerator<FeedItem> {
    const path = `/v1/audit/stream${query({ ...filter, cursor, with_cursors: true, follow: follow && true })}`;
    try {
      for await (const line of server.stream(path, { signal: follow })) {
        const { cursor: after, ...record } = line as unknown as AuditRecord & { cursor: string };
        yield { record, cursor: after };
      }
    } catch (error) {
      if (!follow?.aborted) throw error;
    }
  }

  async function* oneByOne(filter: AuditFilter): AsyncGenerator<AuditRecord[]> {
    for await (const { record } of feed(filter, {})) yield [record];
  }

  return {
    feed,
    report: (filter) => slowly(`/v1/audit/report${query(filter)}`),
    activity: (filter) => slowly(`/v1/audit/activity${query(filter)}`),
    // Judged here, so that the proposed configuration stays on this machine.
    whatIf: (filter, judge) => whatIf(oneByOne(filter), filter, judge),
    region: async () => (await chains()).region ?? undefined,
    evidence: {
      chains: async () => (await chains()).chains,
      prunedUntil: async (filter) => lastPruned((await chains()).chains, filter),
      clockJumps: async (period?: AuditFilter) => jumpsIn((await chains()).clock_jumps ?? [], period ?? {}),
      verify: (trust, period) =>
        slowly("/v1/audit/verify", {
          public_keys: trust?.publicKeys,
          checkpoints: trust?.checkpoints,
          since: period?.since,
          until: period?.until,
        }),
      attest: ({ onlyIn, notIn, ...rest }) => slowly("/v1/audit/attest", { ...rest, only_in: onlyIn, not_in: notIn }),
      export: ({ directory, filter, findings }) =>
        writeExport(directory, async (write) => {
          const body = { ...Object.fromEntries(new URLSearchParams(query(filter))), findings };
          let signed = "";
          for await (const line of server.stream("/v1/audit/export", { body })) {
            const { file, text } = line as { file: string; text: string };
            if (file === MANIFEST) signed += text;
            await write(file, text);
          }
          const { signature, ...manifest } = JSON.parse(signed) as Manifest & { signature: string };
          return manifest;
        }),
    },
  };
}
