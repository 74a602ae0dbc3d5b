import { type StoredCredentials, storedCredentials } from "../audit/credentials.js";
import { type Clients, createClients } from "../auth/clients/index.js";
import type { Config } from "../config/index.js";
import { type Caller, operatorIn } from "../core/caller.js";
import { type JsonObject, withPlainNumbers } from "../core/json.js";
import { type Log, silentLog } from "../core/log.js";
import { oneAtATime } from "../core/one-at-a-time.js";
import type { Problem } from "../core/problems.js";
import { guardFor } from "../egress/guard.js";
import type { Engine, ExecutionResult, RetryRequest, StartRequest } from "../engine/drivers/engine-types.js";
import { type EngineOptions, createEngine } from "../engine/index.js";
import { Schedules } from "../engine/schedules/index.js";
import type { Toolbox } from "../engine/tools/index.js";
import { createKeychain } from "../keychain/index.js";
import type { Keychain } from "../keychain/keychain-types.js";
import type { Release } from "../keychain/resolver-types.js";
import type { Backends } from "../providers/backend.js";
import { createBackends } from "../providers/index.js";
import type { Exceptions } from "../residency/exception-request.js";
import { type AuditStore, openAuditStore } from "./audit-store.js";
import { StoredExceptions } from "./exceptions.js";
import { leftoversJob } from "./leftovers.js";
import { TenantWatcher } from "./tenants.js";
import { type ToolExtensions, toolboxFor, workRootOf } from "./toolbox.js";

export interface KeywardOptions extends ToolExtensions, Pick<EngineOptions, "rewritePlaybook"> {
  readonly log?: Log;
}

export type RunRequest = Omit<StartRequest, "starter">;

/** Every room, built from one configuration. Its methods act as the operator. */
export interface Keyward extends AuditStore {
  readonly keychain: Keychain;
  readonly backends: Backends;
  readonly credentials: StoredCredentials;
  readonly exceptions: Exceptions;
  readonly clients: Clients;
  readonly toolbox: Toolbox;
  readonly engine: Engine;
  readonly schedules: Schedules;
  readonly operator: Caller;
  readonly log: Log;
  /** What is probably a mistake in the configuration, though keyward runs with it. */
  warnings(): Problem[];
  resolve(name: string, workload?: JsonObject): Promise<Release>;
  /** Resolves with the execution's id once it is durable. */
  start(request: RunRequest): Promise<string>;
  /** Goes on from what an execution did not finish, as the operator, and resolves with the new execution's id. */
  retry(request: Omit<RetryRequest, "retrier">): Promise<string>;
  run(request: RunRequest): Promise<ExecutionResult>;
  /**
   * Takes up new providers, entries, rules, brokers and grants, all at one instant, at which it also calls `onSwitch`.
   * The other settings need a restart.
   */
  reload(config: Config, onSwitch?: () => void): Promise<void>;
}

export async function createKeyward(config: Config, options: KeywardOptions = {}): Promise<Keyward> {
  let current = (): Config => config;
  const auditStore = await openAuditStore(config, options.log ?? silentLog, () => current());
  try {
    const policyChanged = (): void => keyward.keychain.policyChanged();
    const tenants = new TenantWatcher(auditStore, options.log ?? silentLog, policyChanged);
    const exceptions = new StoredExceptions(auditStore, () => keyward.config, policyChanged);
    (await tenants.prepare(config))();
    await exceptions.run();
    const keyward: Keyward = assemble(auditStore, { tenants, exceptions }, options);
    current = () => keyward.config;
    await keyward.audit.adoptPolicy(keyward.keychain.policy(), keyward.operator.name);
    keyward.scheduler.add(
      await keyward.store.invalidations.watch((invalidation) => keyward.keychain.forget(invalidation)),
      ...keyward.keychain.jobs,
      tenants,
      exceptions,
    );
    return keyward;
  } catch (error) {
    await auditStore.close();
    throw error;
  }
}

function assemble(
  auditStore: AuditStore,
  { tenants, exceptions }: { tenants: TenantWatcher; exceptions: StoredExceptions },
  { log = silentLog, rewritePlaybook, ...extensions }: KeywardOptions,
): Keyward {
  const { store, audit, scheduler } = auditStore;
  const { credentials, invalidations } = store;
  let { config } = auditStore;
  let backends = createBackends({ settings: config.providers, credentials });
  const operator = operatorIn(config.region);
  const network = guardFor(config.engine.network, config.env);
  const leases = {
    table: store.secretLeases,
    brokered: store.brokeredLeases,
    storeIsShared: config.engine.temporal !== undefined,
    log,
  };
  const clientNames = (): string[] => config.api.clients.map(({ name }) => name);
  const keychain = createKeychain({
    settings: config,
    backends,
    credentials,
    audit,
    invalidations,
    network,
    leases,
    clientNames,
    live: {
      get tenants() {
        return tenants.directory;
      },
      get exceptions() {
        return exceptions.inForce;
      },
    },
  });
  const clients = createClients(config.api);
  const toolbox = toolboxFor(config, extensions);
  const engine = engineFor(() => config, { store, toolbox, clients, log, rewritePlaybook, resolver: keychain });

  const leftovers = leftoversJob(store.database, workRootOf(config));
  scheduler.add(leftovers);
  let hasRun = false;

  async function noteSandboxException(host: RunRequest["host"], name: string | undefined): Promise<void> {
    const { expose = [], passEnv = [] } = host ?? {};
    if (expose.length + passEnv.length === 0) return;
    const detail = { expose: [...expose], pass_env: [...passEnv] };
    await audit.note("sandbox_exception", { client: operator.name, name, detail });
  }

  async function retry(request: Omit<RetryRequest, "retrier">): Promise<string> {
    const { host, path } = await engine.executions.get(request.id);
    await noteSandboxException(host, request.playbook?.file ?? path);
    return engine.retry({ ...request, retrier: operator.identity });
  }

  async function start(request: RunRequest): Promise<string> {
    // A command seldom lives until the job's first turn.
    if (!hasRun) void scheduler.runNow(leftovers);
    hasRun = true;
    await noteSandboxException(request.host, "content" in request.playbook ? request.playbook.file : undefined);
    return engine.start({ ...request, starter: operator.identity });
  }

  async function reload(next: Config, onSwitch?: () => void): Promise<void> {
    const retired = backends;
    const nextBackends = createBackends({ settings: next.providers, credentials, previous: retired });
    const { policy, apply: applyKeychain } = await keychain.prepare(next, nextBackends);
    const applyTenants = await tenants.prepare(next);
    // First, so that no record can name a policy that the store lacks.
    await audit.adoptPolicy(policy, operator.name);
    [config, backends] = [next, nextBackends];
    applyTenants();
    toolbox.hide(next.ownFiles);
    clients.reload(next.api);
    onSwitch?.();
    applyKeychain();
    await retired.close(backends);
    await keychain.revokeUngranted((identity) => clients.callerOf(identity));
  }

  return {
    get config() {
      return config;
    },
    get backends() {
      return backends;
    },
    store,
    audit,
    scheduler,
    keychain,
    exceptions,
    clients,
    toolbox,
    engine,
    schedules: new Schedules({
      database: store.database,
      catalog: engine.catalog,
      log,
      settings: () => config.schedules,
      callerOf: (identity) => clients.callerOf(identity),
    }),
    operator,
    log,
    start,
    retry,
    credentials: storedCredentials(credentials, audit),
    warnings: () => [
      ...config.warnings,
      ...(config.source().checked ? [] : keychain.warnings().map((finding) => config.place(finding))),
      ...tenants.problems,
    ],
    resolve: (name, workload) => keychain.resolve({ name, workload, caller: operator, inProcess: true }),
    run: async (request) => withPlainNumbers(await engine.result(await start(request))),
    reload: oneAtATime(reload),
    async close() {
      await engine.close();
      await scheduler.close();
      await keychain
        .close()
        .finally(() => backends.close())
        .finally(() => auditStore.close());
    },
  };
}

/** `current` gives the configuration in force, which a reload replaces. */
export function engineFor(
  current: () => Config,
  {
    clients,
    ...rooms
  }: Pick<EngineOptions, "store" | "toolbox" | "resolver" | "log" | "rewritePlaybook"> & { clients: Clients },
): Engine {
  const { engine: settings, env, region } = current();
  return createEngine({
    ...rooms,
    settings,
    env,
    region,
    callerOf: (identity) => clients.callerOf(identity),
    entryNames: () => current().keychain.map(({ name }) => name),
  });
}
