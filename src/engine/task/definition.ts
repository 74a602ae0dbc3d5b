import type { Author, Identity } from "../../core/caller.js";
import type { JsonObject } from "../../core/json.js";
import type { Environment } from "../../core/settings.js";
import { outlineOf } from "../machine/outline.js";
import { type RunPolicy, type MachineState, initialState } from "../machine/state.js";
import type { Playbook } from "../playbook/model.js";
import type { HostAccess } from "../tools/workspace.js";
import type { Fixtures } from "./call-types.js";
import type { Runtime } from "./runtime.js";

/** What a child takes over from its parent. */
export interface ParentContext {
  readonly starter: Identity;
  /** The starter's team at the start. Children come from its catalog. */
  readonly team?: string | undefined;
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

/** All that is fixed when an execution starts. A resume reads it, and never the file or the catalog. */
export interface Definition extends PlaybookSource {
  readonly id: string;
  readonly heritage: ParentContext;
  readonly policy: RunPolicy;
  readonly parentId?: string;
  /** Levels of parents that called it as a tool. */
  readonly depth: number;
  readonly recordedAt: string;
}

export function firstState({ id, playbook, catalogId, policy }: Definition): MachineState {
  const about = { execution_id: id, catalog_id: catalogId ?? null, path: playbook.path };
  return initialState(outlineOf(playbook), policy, about);
}

/** The names that a playbook can read before it has a workload. */
export function ambientNames({ id, catalogId, playbook, heritage }: Definition, runtime: Runtime): JsonObject {
  return {
    execution_id: id,
    catalog_id: catalogId ?? null,
    job: { uuid: id, id, execution_id: id },
    path: playbook.path,
    env: pick(runtime.env, [...runtime.settings.env, ...(heritage.host?.passEnv ?? [])]),
  };
}

export const flowOptions = { functions: { now: (): string => new Date().toISOString() } };

function pick(env: Environment, names: readonly string[]): JsonObject {
  return Object.fromEntries(names.flatMap((name) => (typeof env[name] === "string" ? [[name, env[name]]] : [])));
}
