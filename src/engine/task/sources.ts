import { readFile, readdir, realpath, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { KeywardError } from "../../core/errors.js";
import { isObject, stringifyJson } from "../../core/json.js";
import { ProblemsError } from "../../core/problems.js";
import { parseYaml } from "../../core/yaml.js";
import type { StoredPlaybook } from "../../store/engine/catalog.js";
import { readPlaybook } from "../playbook/index.js";
import type { Playbook } from "../playbook/model.js";
import { isWithin } from "../sandbox/mounts.js";
import { authorOfStored } from "./authors.js";
import type { Definition, PlaybookSource } from "./definition.js";
import type { Execution } from "./execution.js";
import type { Runtime } from "./runtime.js";

export type CatalogQuery = { readonly path: string; readonly version?: number } | { readonly catalogId: string };

/** A path is looked up in the team's catalog. An overseer reaches another team's playbook by its id. */
export interface CatalogScope {
  readonly team: string | undefined;
  readonly overseer?: boolean;
}

const YAML_FILE = /\.ya?ml$/i;

export function validPlaybook(runtime: Runtime, content: string, name: string): Playbook {
  const { playbook, problems } = readPlaybook(content, name, runtime.playbookHost());
  if (!playbook) throw new ProblemsError("invalid_playbook", problems);
  return runtime.rewritePlaybook?.(playbook) ?? playbook;
}

export async function findInCatalog(
  { catalog }: Runtime,
  query: CatalogQuery,
  { team, overseer }: CatalogScope,
): Promise<StoredPlaybook> {
  const found = await ("catalogId" in query
    ? catalog.byId(query.catalogId)
    : catalog.byPath(team, query.path, query.version));
  if (found && (found.team === team || overseer)) return found;
  const version = "path" in query && query.version !== undefined ? `, version ${query.version}` : "";
  const what = "catalogId" in query ? `with the id ${query.catalogId}` : `\`${query.path}\`${version}`;
  const hint = "Check the path. Register the playbook, or give its directory to `keyward run --catalog`.";
  throw new KeywardError("not_found", `There is no playbook ${what}.`, hint);
}

export function sourceOfStored(runtime: Runtime, stored: StoredPlaybook): PlaybookSource {
  const { content, path, catalogId } = stored;
  return { playbook: validPlaybook(runtime, content, path), catalogId, authors: [authorOfStored(runtime, stored)] };
}

/** Each child is found and read once for its parent, which may start it for every item of a loop. */
export async function sourceOfChild(
  { runtime, definition, childSources }: Execution,
  query: CatalogQuery,
): Promise<PlaybookSource> {
  const key = stringifyJson(query);
  const source = childSources.get(key) ?? (await readChild(runtime, definition, query));
  childSources.set(key, source);
  return source;
}

/** Looks beside the parent's file, then under the catalog directory, then in the store. */
async function readChild(runtime: Runtime, parent: Definition, query: CatalogQuery): Promise<PlaybookSource> {
  const file = "path" in query && query.version === undefined ? await findFile(parent, query.path) : undefined;
  const { team, catalogTeam } = parent.inherited;
  if (file === undefined)
    return sourceOfStored(runtime, await findInCatalog(runtime, query, { team: catalogTeam ?? team }));
  return { playbook: validPlaybook(runtime, await readFile(file, "utf8"), file), file };
}

async function findFile(
  { file, inherited: { catalogDirectory, host } }: Definition,
  path: string,
): Promise<string | undefined> {
  const beside = file === undefined ? undefined : dirname(file);
  // A playbook can name any path, so it reaches only the directories that its starter opened to it.
  const open = [beside, catalogDirectory, host?.directory, host?.playbookDirectory, ...(host?.expose ?? [])];
  const roots = await Promise.all(open.filter((root) => root !== undefined).map(realPathOf));
  const isOpen = (path: string): boolean => roots.some((root) => root !== undefined && isWithin(path, root));
  const named = beside === undefined ? [] : [path, `${path}.yaml`, `${path}.yml`].map((name) => resolve(beside, name));
  for (const candidate of named.filter((name) => YAML_FILE.test(name))) {
    const real = await realPathOf(candidate);
    if (real !== undefined && isOpen(real) && (await stat(real)).isFile()) return real;
  }
  return (await declaring(path, beside, false)) ?? declaring(path, catalogDirectory, true);
}

/** The first file in the directory whose `metadata` gives it that path. */
async function declaring(path: string, directory: string | undefined, recursive: boolean): Promise<string | undefined> {
  if (directory === undefined) return undefined;
  const names = await readdir(directory, { recursive }).catch(() => []);
  for (const name of names.filter((name) => YAML_FILE.test(name)).sort()) {
    const file = join(directory, name);
    const text = await readFile(file, "utf8").catch(() => "");
    if (text.includes(path) && declaredPath(text, file) === path) return file;
  }
  return undefined;
}

function declaredPath(text: string, file: string): unknown {
  const { value } = parseYaml(text, file);
  const metadata = isObject(value) ? value.metadata : undefined;
  return isObject(metadata) ? (metadata.path ?? metadata.name) : undefined;
}

function realPathOf(path: string): Promise<string | undefined> {
  return realpath(path).catch(() => undefined);
}
