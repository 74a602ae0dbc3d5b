import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import * as z from "zod";
import type { Credential } from "../../../src/core/credential.js";
import { KeywardError } from "../../../src/core/errors.js";
import { type Json, type JsonObject, mapValues } from "../../../src/core/json.js";
import { Secret } from "../../../src/core/secret.js";
import type { HostAccess } from "../../../src/engine/sandbox/types.js";
import { ToolError } from "../../../src/engine/tools/errors.js";
import { type ToolboxOptions, createToolbox } from "../../../src/engine/tools/index.js";
import { toolSettings } from "../../../src/engine/tools/settings.js";
import type { ToolCall } from "../../../src/engine/tools/tool.js";
import { scratch } from "../../support/scratch.js";

export interface Bench extends Partial<Omit<ToolboxOptions, "settings">> {
  /** Keys under `engine`, as the configuration has them. The sandbox is off unless they say otherwise. */
  settings?: Record<string, unknown>;
  host?: HostAccess;
  executionId?: string;
}

export interface Extras extends Partial<Omit<ToolCall, "credentials" | "fields">> {
  credentials?: Record<string, Credential>;
}

export function credential(type: string | undefined, value: string | JsonObject): Credential {
  const secrets = typeof value === "string" ? new Secret(value) : mapValues(value, (item) => Secret.fromJson(item));
  return { name: "entry", type, value: secrets, publicKeys: [], destinations: [] };
}

/** One execution's tools, called as the engine calls them but with nothing masked. Closed when the test ends. */
export function startTools({ settings = {}, host, executionId = "1", ...options }: Bench = {}) {
  const workRoot = options.workRoot ?? scratch();
  const toolbox = createToolbox({
    settings: z.strictObject(toolSettings({ path: z.string() })).parse({ sandbox: "off", ...settings }),
    env: process.env,
    hidden: [],
    ...options,
    workRoot,
  });
  const workspace = toolbox.workspace(executionId, host);
  onTestFinished(() => workspace.close({ finished: true }));
  const stored = new Map<string, Json>();
  let calls = 0;

  /** Gives the outcome, with a thrown `ToolError` or `KeywardError` as a hard failure, and what the call did. */
  async function run(kind: string, fields: JsonObject, { credentials = {}, ...extras }: Extras = {}): Promise<any> {
    const seen = {
      admitted: [] as string[],
      concealed: [] as string[],
      events: [] as { type: string; context: JsonObject }[],
      afterJournal: [] as (() => Promise<void>)[],
      printed: { stdout: Buffer.alloc(0), stderr: Buffer.alloc(0) },
    };
    const call: ToolCall = {
      ...{ fields, workspace, executionId, input: {}, step: "step", key: `${executionId}-${++calls}` },
      idempotencyKey: `${executionId}-${calls}`,
      credentials: new Map(Object.entries(credentials)),
      recordedAt: "2025-01-02T03:04:05.000Z",
      signal: new AbortController().signal,
      context: async () => ({}),
      admit: async (url) => (seen.admitted.push(url.href), url),
      carried: (only) =>
        Object.entries(credentials).flatMap(([name, each]) => (only?.includes(name) === false ? [] : each)),
      checkRedirect: () => Promise.resolve(),
      mask: (text) => text,
      conceal: (secret) => seen.concealed.push(secret),
      output: (stream, chunk) => (seen.printed[stream] = Buffer.concat([seen.printed[stream], chunk])),
      emit: (type, context) => seen.events.push({ type, context }),
      afterJournal: (action) => seen.afterJournal.push(action),
      checkpoint: memoryCheckpoint(),
      results: {
        get: async (ref) => stored.get(ref) ?? stored.get(`result/${ref}`),
        put: async (value, name = `${stored.size}`) => (stored.set(`result/${name}`, value), `result/${name}`),
      },
      ...extras,
    };
    try {
      return { ...(await toolbox.kinds.get(kind)!.run(call)), ...seen };
    } catch (error) {
      if (error instanceof ToolError) return { ...error.outcome, ...seen };
      if (error instanceof KeywardError) return { status: "error", hard: true, error, data: null, ...seen };
      throw error;
    }
  }

  return { toolbox, workspace, workRoot, run };
}

/** The content of every file under a directory. */
export function filesUnder(directory: string) {
  return readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1"));
}

/** Give one to two calls, and the second is the first run again after a crash. `afterSave` can be that crash. */
export function memoryCheckpoint(afterSave?: (count: number) => void): ToolCall["checkpoint"] {
  const saved: JsonObject[] = [];
  return { read: async () => saved.at(-1), save: async (value) => afterSave?.(saved.push(structuredClone(value))) };
}
