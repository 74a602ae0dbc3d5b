// The program of the engine's thread. It has its own connection to the store, and no provider, cache or audit log.
import { type MessagePort, parentPort } from "node:worker_threads";
import { type Clients, createClients } from "../../auth/clients/index.js";
import { type Config, parseConfig } from "../../config/index.js";
import { KeywardError } from "../../core/errors.js";
import { untilAborted } from "../../core/http-exchange.js";
import type { Log } from "../../core/log.js";
import type { Engine } from "../../engine/drivers/engine-types.js";
import type { Toolbox } from "../../engine/tools/index.js";
import type { Plan, Release, ResolveRequest, Resolver } from "../../keychain/resolver-types.js";
import type { Store } from "../../store/index.js";
import { storeFor } from "../audit-store.js";
import { engineFor } from "../keyward.js";
import { toolboxFor } from "../toolbox.js";
import { Channel } from "./channel.js";
import type { EngineSide, ServerSide } from "./messages.js";

let config: Config;
let clients: Clients;
let store: Store;
let toolbox: Toolbox;
let engine: Engine;

const server = new Channel<ServerSide, EngineSide>(parentPort as MessagePort, {
  async open({ input, ...options }) {
    config = parseConfig(input, options);
    clients = createClients(config.api);
    store = await storeFor(config);
    toolbox = toolboxFor(config);
    toolbox.expectPlaceholders();
    engine = engineFor(() => config, { store, clients, resolver, log, toolbox });
  },
  reload({ input, ...options }) {
    config = parseConfig(input, options);
    toolbox.hide(config.ownFiles);
    clients.reload(config.api);
  },
  register: (...args) => engine.catalog.register(...args),
  start: (request) => engine.start(request),
  retry: (request) => engine.retry(request),
  cancel: (id, reason) => engine.cancel(id, reason),
  resume: (id) => engine.resume(id),
  close: () => engine.close().finally(() => store.close()),
});

const log: Log = {
  info: (...entry) => void server.call("log", "info", ...entry),
  warn: (...entry) => void server.call("log", "warn", ...entry),
  error: (...entry) => void server.call("log", "error", ...entry),
};

async function resolve({ signal, ...request }: ResolveRequest): Promise<Release> {
  const resolving = server.call("resolve", request);
  return signal ? untilAborted(resolving, signal) : resolving;
}

async function plan({ signal: _, ...request }: ResolveRequest): Promise<Plan> {
  const { error, ...facts } = await server.call("plan", request);
  return { ...facts, error: error && new KeywardError(error.code, error.error, error.hint) };
}

const resolver: Resolver = {
  plan,
  resolve: resolve as Resolver["resolve"],
  recordUse: (receipt, use) => server.call("recordUse", receipt, use),
  recordRefusedConnection: (refusal) => server.call("recordRefusedConnection", refusal),
};
