import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { openAuditLog } from "../../src/audit/index.js";
import { parseConfig } from "../../src/config/index.js";
import { type Caller, type Identity, operatorIn } from "../../src/core/caller.js";
import type { Json } from "../../src/core/json.js";
import type { ExecutionEvent, StartRequest } from "../../src/engine/drivers/engine-types.js";
import { createEngine } from "../../src/engine/index.js";
import { failure } from "../../src/engine/machine/outcome.js";
import { createToolbox } from "../../src/engine/tools/index.js";
import type { Tool, ToolCall } from "../../src/engine/tools/tool.js";
import { createKeychain } from "../../src/keychain/index.js";
import { createBackends } from "../../src/providers/index.js";
import { testStore } from "../store/support.js";
import { scratch } from "../support/scratch.js";

export const operator: Identity = { kind: "operator" };

/** A playbook from all that follows its `metadata`. */
export const playbook = (body: string, name = "test") =>
  `apiVersion: noetl.io/v2\nkind: Playbook\nmetadata: { name: ${name} }\n${body}`;

export interface WorldOptions {
  /** Two worlds on one directory share a store, as two processes would. */
  directory?: string;
  engine?: object;
  config?: object;
  env?: Record<string, string>;
  callerOf?: (identity: Identity) => Caller;
  /** Awaited by each call of the `probe` tool. What it returns replaces the `result` field. */
  probe?: (call: ToolCall) => Json | void | Promise<Json | void>;
}

/**
 * A real engine, resolver and store. Its extra tool `probe` notes each call and returns `result` or its input.
 * With `fail: soft` or `fail: hard` it fails, and with `hang: true` it runs until it is aborted.
 */
export async function testEngine(options: WorldOptions = {}) {
  const { directory = scratch(), env = {}, callerOf = () => operatorIn("eu-west-1") } = options;
  const config = parseConfig(
    { region: "eu-west-1", ...options.config, engine: options.engine },
    { cwd: directory, env: { KEYWARD_SANDBOX: process.env.KEYWARD_SANDBOX, ...env } },
  );
  const store = await testStore({ directory: config.data, postgres: config.store.postgres?.read() });
  const audit = openAuditLog({ store, settings: config.audit });
  const { credentials } = store;
  const backends = createBackends({ settings: config.providers, credentials });
  const resolver = createKeychain({ settings: config, backends, credentials, audit });
  const calls: ToolCall[] = [];
  const extraTools = [probeTool(calls, options.probe)];
  const toolbox = createToolbox({
    settings: config.engine,
    env,
    hidden: [],
    workRoot: join(directory, "work"),
    extraTools,
  });
  const engine = createEngine({
    store,
    resolver,
    callerOf,
    toolbox,
    settings: config.engine,
    env,
    region: config.region,
  });
  const events: ExecutionEvent[] = [];
  engine.subscribe({ event: (event) => events.push(event) });
  onTestFinished(async () => {
    await engine.close();
    await resolver.close();
    await audit.close();
  });

  const start = (body: string, request: Partial<StartRequest> = {}) =>
    engine.start({ playbook: { content: playbook(body) }, starter: operator, ...request });
  return {
    directory,
    store,
    audit,
    keychain: resolver,
    engine,
    calls,
    events,
    start,
    run: async (body: string, request?: Partial<StartRequest>) => engine.result(await start(body, request)),
    register: (name: string, body: string) => engine.catalog.register(playbook(body, name), operator),
    /** The steps that were entered, in order. */
    entered: () => events.filter((event) => event.event_type === "step.enter").map((event) => event.node_name),
    called: (count: number) =>
      expect.poll(() => calls.length, { timeout: 20_000, interval: 5 }).toBeGreaterThanOrEqual(count),
  };
}

export type World = Awaited<ReturnType<typeof testEngine>>;

/** Something for a tool to wait at until the test opens it. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

function probeTool(calls: ToolCall[], act: WorldOptions["probe"]): Tool {
  return {
    kind: "probe",
    async run(call) {
      const { fields, input, signal } = call;
      calls.push(call);
      if (fields.hang) await new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
      const data = (await act?.(call)) ?? (fields.result === undefined ? input : fields.result);
      if (!fields.fail) return { status: "success", data };
      const error = failure("server_error", "PROBE", String(fields.message ?? "The probe failed."));
      return { status: "error", data, error, hard: fields.fail === "hard", facts: { http: { status: 503 } } };
    },
  };
}
