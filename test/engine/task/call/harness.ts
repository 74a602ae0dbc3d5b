import { operatorIn } from "../../../../src/core/caller.js";
import { KeywardError } from "../../../../src/core/errors.js";
import { type Json, type JsonObject, isObject, mapValues } from "../../../../src/core/json.js";
import { Secret } from "../../../../src/core/secret.js";
import type { Outcome } from "../../../../src/engine/machine/outcome.js";
import type { Call } from "../../../../src/engine/task/call-types.js";
import { type CallOptions, createCallTool } from "../../../../src/engine/task/call/index.js";
import { type KnownSecret, SecretSet } from "../../../../src/engine/task/secret-set.js";
import type { Tool, ToolCall } from "../../../../src/engine/tools/tool.js";
import { PlaybookEntries } from "../../../../src/keychain/entries/playbook-entries.js";
import type { Release, ResolveRequest, Resolver } from "../../../../src/keychain/resolver-types.js";

export interface Held {
  value: Json | KeywardError;
  type?: string;
  publicKeys?: string[];
  destinations?: string[];
  confinedTo?: string[];
}

interface Options extends Partial<Omit<Call, "task" | "scope" | "knownSecrets">>, Pick<CallOptions, "storeRegions"> {
  knownSecrets?: readonly KnownSecret[];
  kind?: string;
  input?: JsonObject | string;
  scope?: JsonObject;
  tool?: Partial<Omit<Tool, "run">>;
  /** What the tool does. Its return value is the data of a success. */
  run?: (call: ToolCall) => Json | Promise<Json>;
  outcome?: (call: ToolCall) => Outcome;
}

/** Makes one call of a tool that records what it is handed, against a resolver that holds `entries`. */
export async function perform(fields: JsonObject, entries: Record<string, Held> = {}, options: Options = {}) {
  const {
    kind = "probe",
    input = {},
    scope = {},
    tool,
    run = () => null,
    outcome,
    storeRegions,
    knownSecrets = [],
    ...overrides
  } = options;
  const known = new SecretSet();
  for (const secret of knownSecrets) known.add(secret);
  const { resolver, ...log } = holding(entries);
  const seen = {
    handed: undefined as ToolCall | undefined,
    output: "",
    events: [] as [string, JsonObject][],
    stored: [] as Json[],
  };
  const probe: Tool = {
    kind: "probe",
    ...tool,
    async run(call) {
      seen.handed = call;
      return outcome?.(call) ?? { status: "success", data: await run(call) };
    },
  };
  const callTool = createCallTool({
    resolver,
    kinds: new Map([[probe.kind, probe]]),
    ...(storeRegions && { storeRegions }),
  });
  const result = await callTool({
    task: { label: "t", kind, fields, input, set: {}, rules: [] },
    executionId: "7",
    step: "s",
    key: "7/s/1",
    idempotencyKey: "7/s/1",
    recordedAt: "2030-01-01T00:00:00Z",
    workspace: { settings: { tool_limits: {} }, holding: () => ({ tryTake: () => true }) } as any,
    signal: new AbortController().signal,
    results: {
      get: () => Promise.resolve(undefined),
      put: (value) => Promise.resolve(`ref-${seen.stored.push(value)}`),
    },
    afterJournal: () => undefined,
    checkpoint: {} as Call["checkpoint"],
    stepInput: {},
    inputValues: {},
    caller: operatorIn("us-east-1"),
    entries: new PlaybookEntries([{ name: "own" }]),
    workload: {},
    knownSecrets: known,
    storedLabels: [],
    onUndefined: { names: () => [], isIncomplete: () => false, note: () => undefined },
    lenient: false,
    history: { warnedTooShort: new Set(), handedToCode: [] },
    scope: () => Promise.resolve(scope),
    output: (_, chunk) => (seen.output += chunk.toString()),
    emit: (type, context) => seen.events.push([type, context]),
    ...overrides,
  });
  const error = result.outcome.status === "error" ? { ...result.outcome.error, hard: result.outcome.hard } : undefined;
  return { ...result, ...seen, ...log, error, asked: log.requests.map(({ name }) => name) };
}

/** The credentials that the tool was handed, in the clear. */
export function revealed(call: ToolCall | undefined) {
  return Object.fromEntries(
    [...(call?.credentials ?? [])].map(([name, { type, value }]) => [
      name,
      { type, value: value instanceof Secret ? value.revealJson() : mapValues(value, (secret) => secret.revealJson()) },
    ]),
  );
}

function holding(entries: Record<string, Held>) {
  const requests: ResolveRequest[] = [];
  const refusals: string[] = [];
  /** How many requests had been made when each was answered. */
  const madeByAnswer: number[] = [];
  async function resolve(request: ResolveRequest): Promise<Release> {
    const { name } = request;
    requests.push(request);
    await new Promise(setImmediate);
    madeByAnswer.push(requests.length);
    const {
      value,
      type,
      publicKeys = [],
      destinations,
      confinedTo,
    } = entries[name] ?? {
      value: new KeywardError("entry_not_found", `No entry is named ${name}.`),
    };
    if (value instanceof KeywardError) throw value;
    if (destinations && request.forFreeCode) throw new KeywardError("destination_forbidden", "Not for free code.");
    const secrets = isObject(value) ? mapValues(value, (item) => Secret.fromJson(item)) : Secret.fromJson(value);
    return {
      name,
      requestId: `request-${name}`,
      outcome: "allowed",
      region: undefined,
      credential: { name, type, value: secrets, publicKeys, destinations: destinations ? [destinations] : [] },
      ...(confinedTo && { confinedTo }),
      receipt: { name } as any,
    };
  }
  const recordUse: Resolver["recordUse"] = async ({ name }, { destination, outcome }) => {
    if (outcome === "forbidden") refusals.push(`${name} to ${destination}`);
  };
  return { resolver: { resolve, recordUse } as Resolver, requests, refusals, madeByAnswer };
}
