import { resolve } from "node:path";
import { type Caller, type Identity, oversees } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import { newId } from "../core/ids.js";
import { mapValues, stringifyJson } from "../core/json.js";
import { type Log, silentLog } from "../core/log.js";
import type { Environment } from "../core/settings.js";
import type { Resolver } from "../keychain/resolver-types.js";
import { CatalogTable, type StoredPlaybook } from "../store/engine/catalog.js";
import { type ExecutionRow, ExecutionsTable } from "../store/engine/executions.js";
import { discardUnstarted } from "../store/engine/prune.js";
import type { Store } from "../store/index.js";
import { isConflict } from "../store/statements.js";
import { type Driver, TooManyExecutions } from "./drivers/driver.js";
import type { Catalog, CatalogEntry, Engine, StartRequest } from "./drivers/engine-types.js";
import { Subscribers } from "./drivers/events.js";
import { executionsIn, rowOf, rowUnder } from "./drivers/executions.js";
import { LocalDriver } from "./drivers/local/driver.js";
import { TemporalDriver } from "./drivers/temporal/driver.js";
import { type EngineSettings, profileOf } from "./settings.js";
import { authorFor } from "./task/authors.js";
import { begin } from "./task/begin.js";
import { createCallTool } from "./task/call/index.js";
import type { PlaybookSource } from "./task/definition.js";
import { beginRetry, refuseSecondRetry } from "./task/retry/index.js";
import type { Runtime } from "./task/runtime.js";
import { type CatalogScope, findInCatalog, sourceOfStored, validPlaybook } from "./task/sources.js";
import { ValueCaches } from "./task/value-caches.js";
import type { Toolbox } from "./tools/index.js";

export interface EngineOptions {
  readonly store: Pick<Store, "database" | "dataKeys">;
  readonly resolver: Resolver;
  /** A starter's grants as they are now. Undefined for a client that is no longer configured. */
  readonly callerOf: (identity: Identity) => Caller | undefined;
  /** This process's region, which is where a task opens its credentials, wherever its starter is. */
  readonly region: string | undefined;
  readonly toolbox: Toolbox;
  readonly settings: EngineSettings;
  /** keyward's own environment, of which playbooks see only the variables that are passed to them. */
  readonly env: Environment;
  /** The names of the configuration's keychain entries, for validation's hints. */
  readonly entryNames?: () => readonly string[];
  /** Changes each playbook once it is validated, as a test does to stub its steps. */
  readonly rewritePlaybook?: Runtime["rewritePlaybook"];
  readonly log?: Log;
}

export function createEngine(options: EngineOptions): Engine {
  const subscribers = new Subscribers(options.log ?? silentLog);
  const runtime = runtimeOf(options, subscribers);
  const cluster = clusterOf(options, runtime, subscribers);
  const driver: Driver = cluster ?? new LocalDriver(runtime, subscribers, options.settings);
  const executions = executionsIn(runtime);
  const ownRow = (id: string): Promise<ExecutionRow> => rowUnder(runtime, id, cluster ? "temporal" : "local");
  return {
    cluster,
    catalog: catalogIn(runtime),
    executions,
    start: (request) => start(runtime, driver, request),
    async retry(request) {
      const execution = await beginRetry(runtime, await rowOf(runtime, request.id), request);
      await driver.start(execution).catch(async (error: unknown) => {
        if (isConflict(error) || error instanceof TooManyExecutions)
          await discardUnstarted(runtime.database, execution.id);
        if (isConflict(error)) await refuseSecondRetry(runtime, request.id);
        throw error;
      });
      return execution.id;
    },
    async result(id) {
      await ownRow(id);
      await driver.ended(id);
      return executions.progress(id);
    },
    cancel: async (id, reason = "The execution was cancelled.") => cancel(runtime, driver, await ownRow(id), reason),
    async resume(id, options) {
      if (id !== undefined) await ownRow(id);
      return driver.resume(id, options?.includeRuns);
    },
    subscribe: (sink) => subscribers.add(sink),
    close: () => driver.close(),
  };
}

function clusterOf(options: EngineOptions, runtime: Runtime, subscribers: Subscribers): TemporalDriver | undefined {
  const { resolver, toolbox, region = "" } = options;
  const { temporal, lease, shutdown_grace } = options.settings;
  const calls = { resolver, kinds: toolbox.kinds };
  const settings = temporal && { ...temporal, lease, shutdown_grace };
  return settings && new TemporalDriver({ runtime, subscribers, calls, region, settings });
}

function runtimeOf(options: EngineOptions, subscribers: Subscribers): Runtime {
  const { store, resolver, toolbox, settings, env, callerOf, entryNames, log = silentLog } = options;
  const { database, dataKeys } = store;
  return {
    database,
    dataKeys,
    toolbox,
    settings,
    env,
    log,
    callerOf(identity) {
      const caller = callerOf(identity);
      if (caller) return { ...caller, region: options.region, regionSource: "local" };
      throw new KeywardError("forbidden", "The client that started this execution is no longer configured.");
    },
    findCaller: callerOf,
    resolver,
    region: options.region,
    rewritePlaybook: options.rewritePlaybook,
    isCluster: settings.temporal !== undefined,
    catalog: new CatalogTable(database, dataKeys),
    executions: new ExecutionsTable(database),
    valueCaches: new ValueCaches(settings.max_result_bytes),
    callTool: createCallTool({ resolver, kinds: toolbox.kinds }),
    playbookHost: () => ({ kinds: toolbox.kinds, profile: profileOf(settings), entryNames: entryNames?.() ?? [] }),
    output: subscribers.output.bind(subscribers),
  };
}

function catalogIn(runtime: Runtime): Catalog {
  const entryOf = ({ catalogId, team, path, version, content, createdAt }: StoredPlaybook): CatalogEntry => {
    return { catalogId, team, path, version, content, createdAt, kind: "playbook" };
  };
  return {
    async register(content, by, options) {
      const { path } = validPlaybook(runtime, content, "playbook");
      const replaceAny = by.kind === "operator" || options?.replaceAny === true;
      const author = stringifyJson(authorFor(by, runtime.findCaller(by)));
      const playbook = { team: runtime.findCaller(by)?.team, path, content, registeredBy: stringifyJson(by), author };
      return entryOf(await runtime.catalog.add(playbook, replaceAny));
    },
    async list(reader) {
      const scope = catalogScopeOf(reader);
      return (await runtime.catalog.list(scope.overseer ? undefined : scope)).map(entryOf);
    },
    get: async (query, reader) => entryOf(await findInCatalog(runtime, query, catalogScopeOf(reader))),
  };
}

function catalogScopeOf(reader: Caller | undefined): CatalogScope {
  return { team: reader?.team, overseer: !reader || oversees(reader, "admin") };
}

async function start(runtime: Runtime, driver: Driver, request: StartRequest): Promise<string> {
  const { starter, fixtures, host, secrets = {} } = request;
  const lenient = request.lenient === true || runtime.settings.errors === "lenient";
  // A resume may come from another directory.
  const catalogDirectory = request.catalogDirectory === undefined ? undefined : resolve(request.catalogDirectory);
  const fileAuthor = "content" in request.playbook ? authorFor(starter, runtime.findCaller(starter)) : undefined;
  const scope = catalogScopeOf(runtime.callerOf(starter));
  const { catalogTeam, ...source } = await sourceOf(runtime, request.playbook, scope);
  const execution = await begin(runtime, {
    ...source,
    id: request.id ?? newId(),
    parentId: request.parentExecutionId,
    depth: 0,
    inherited: { starter, team: scope.team, catalogTeam, fileAuthor, lenient, catalogDirectory, fixtures, host },
    payload: { ...request.payload, ...mapValues(secrets, (secret) => secret.revealJson()) },
    secrets: Object.values(secrets).map((secret) => ({ secret })),
  });
  await driver.start(execution);
  return execution.id;
}

async function sourceOf(
  runtime: Runtime,
  given: StartRequest["playbook"],
  scope: CatalogScope,
): Promise<PlaybookSource & { readonly catalogTeam?: string | undefined }> {
  if (!("content" in given)) {
    const stored = await findInCatalog(runtime, given, scope);
    return { ...sourceOfStored(runtime, stored), catalogTeam: stored.team };
  }
  const { content, file } = given;
  return {
    playbook: validPlaybook(runtime, content, file ?? "playbook"),
    file: file === undefined ? undefined : resolve(file),
  };
}

async function cancel(
  runtime: Runtime,
  driver: Driver,
  { id, status }: ExecutionRow,
  reason: string,
): Promise<string[]> {
  if (status !== "RUNNING") {
    throw new KeywardError(
      "conflict",
      `Execution ${id} has already ended as ${status}.`,
      "There is nothing to cancel.",
    );
  }
  const ids = [id, ...(await runtime.executions.unfinishedDescendants(id))];
  for (const each of ids) await driver.cancel(each, reason);
  return ids;
}
