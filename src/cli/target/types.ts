import type { Evidence } from "../../audit/evidence/index.js";
import type { AuditLog } from "../../audit/index.js";
import type { JsonObject } from "../../core/json.js";
import type { Engine, Executions, RetryRequest, StartRequest } from "../../engine/drivers/engine-types.js";
import type { Release } from "../../keychain/resolver-types.js";
import type { Revocation, RevokeRequest } from "../../keychain/revoke/types.js";
import type { WatchRequest } from "../../keychain/watch.js";

// A command is written once against these. Each has a side for the local store, and one for a server.

export interface ReadOptions {
  readonly workload?: JsonObject | undefined;
  /** The value goes to a program that can send it anywhere. */
  readonly forFreeCode?: boolean;
  readonly signal?: AbortSignal;
}

export type OpenedRelease = Pick<
  Release,
  "name" | "credential" | "outcome" | "region" | "expiresAt" | "stale" | "requestId"
>;

export interface SecretsTarget {
  /** Resolves the first of the names that exists. */
  resolve(names: readonly [string, ...string[]], options: ReadOptions): Promise<OpenedRelease>;
  revoke(request: RevokeRequest): Promise<Revocation>;
  /** Resolves once changes are being watched for. `changed` also settles when the watch ends for any other cause. */
  watch(
    names: readonly string[],
    options: Pick<WatchRequest, "workload" | "signal">,
  ): Promise<{ readonly changed: Promise<unknown> }>;
}

export interface RunsTarget extends Pick<Engine, "subscribe" | "result" | "cancel"> {
  readonly executions: Pick<Executions, "list" | "progress" | "events" | "logs"> & {
    output(id: string, name: string): Promise<{ readonly content: AsyncIterable<Uint8Array> }>;
  };
  /** Executions go on when this process ends. */
  readonly isRemote: boolean;
  start(request: Omit<StartRequest, "starter">): Promise<string>;
  retry(request: Omit<RetryRequest, "retrier">): Promise<string>;
}

export interface AuditTarget extends Pick<AuditLog, "feed" | "report" | "whatIf" | "activity"> {
  readonly evidence: Pick<Evidence, "chains" | "prunedUntil" | "clockJumps" | "verify" | "attest" | "export">;
  region(): Promise<string | undefined>;
}
