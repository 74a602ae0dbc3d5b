import type { Author, Identity } from "../../core/caller.js";
import type { JsonObject } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import type { Environment } from "../../core/settings.js";
import type { Entry } from "../../keychain/entries/schema.js";
import { outlineOf } from "../machine/outline.js";
import type { RetryPosition } from "../machine/protocol.js";
import { type RunPolicy, type MachineState, initialState } from "../machine/state.js";
import type { Playbook } from "../playbook/model.js";
import type { HostAccess } from "../sandbox/types.js";
import type { Fixtures } from "./call-types.js";
import type { Runtime } from "./runtime.js";

/** What a child takes over from its parent. */
export interface ParentContext {
  readonly starter: Identity;
  /** In a retry, the others who started the executions before it. Their grants bind it too. */
  readonly earlierStarters?: readonly Identity[];
  /** The starter's team at the start. */
  readonly team?: string | undefined;
  /** The team whose catalog the first playbook came from. Children come from there, or else from that of `team`. */
  readonly catalogTeam?: string | undefined;
  /** The starter, where the first playbook came as a file and not from the catalog. */
  readonly fileAuthor?: Author;
  readonly lenient: boolean;
  readonly catalogDirectory?: string;
  readonly fixtures?: Fixtures;
  readonly host?: HostAccess;
}

/** A playbook, and where it came from. */
export interface PlaybookSource {
  readonly playbook: Playbook;
  readonly file?: string;
  readonly catalogId?: string;
  /** Who registered it. In a definition, those who registered its parents follow. */
  readonly authors?: readonly Author[];
}

/** What a retry takes over from the executions before it. */
export interface RetryOrigin {
  /** Their ids, oldest first. */
  readonly earlier: readonly string[];
  readonly position: RetryPosition;
  /** By the command that starts a child, the ids that its unfinished predecessor may have. */
  readonly children: Readonly<Record<string, readonly string[]>>;
  /** The entries that they were given, each list with the playbook's entries of that time. */
  readonly released: readonly { readonly names: readonly string[]; readonly entries: readonly Entry[] }[];
}

/** All that is fixed when an execution starts. A resume reads it, and never the file or the catalog. */
export interface Definition extends PlaybookSource {
  readonly id: string;
  readonly inherited: ParentContext;
  readonly policy: RunPolicy;
  readonly parentId?: string;
  /** Levels of parents that called it as a tool. */
  readonly depth: number;
  readonly recordedAt: string;
  /** The workload's keys that came from the payload. Release 0.1 did not store them. */
  readonly payloadKeys?: readonly string[];
  /** The paths, from `workload` or `vars`, of the defaults in which a value printed as nothing. */
  readonly defaultGaps?: readonly Path[];
  readonly retry?: RetryOrigin;
}

export function firstState({ id, playbook, catalogId, policy, retry }: Definition): MachineState {
  const about = { execution_id: id, catalog_id: catalogId ?? null, path: playbook.path };
  const state = initialState(outlineOf(playbook), policy, {
    ...about,
    ...(retry && { retry_of: retry.earlier.at(-1) }),
  });
  return retry ? { ...state, retry: retry.position } : state;
}

/** The names that a playbook can read before it has a workload. */
export function ambientNames(definition: Definition, runtime: Runtime): JsonObject {
  const { catalogId, playbook, inherited, retry } = definition;
  // Finished steps may have named a table or a file after it, so it stays the same in a retry.
  const id = retry?.earlier[0] ?? definition.id;
  return {
    execution_id: id,
    catalog_id: catalogId ?? null,
    job: { uuid: id, id, execution_id: id },
    path: playbook.path,
    env: pick(runtime.env, [...runtime.settings.env, ...(inherited.host?.passEnv ?? [])]),
  };
}

export const flowOptions = { functions: { now: (): string => new Date().toISOString() } };

function pick(env: Environment, names: readonly string[]): JsonObject {
  return Object.fromEntries(names.flatMap((name) => (typeof env[name] === "string" ? [[name, env[name]]] : [])));
}
