import { KeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, own } from "../../core/json.js";
import { type MissingKeyHook, type Needs, type Scope, missingKey } from "../../template/types.js";
import {
  type Completion,
  type Locals,
  type LoopItem,
  type Names,
  type Ref,
  type Refs,
  VARS,
  WORKLOAD,
  compositeOf,
} from "../machine/protocol.js";
import type { StoredLabel } from "./data-labels.js";
import type { Execution } from "./execution.js";
import { isLarge, pointerTo } from "./result-refs.js";
import type { StoredValue, ValueStore } from "./values.js";

/** The keys that templates read below a name, and `results.<key>` for those below that. Undefined when they may read any. */
export type ReadKeys = readonly string[] | undefined;
/** It must load values through `execution`, so that their labels are noted. */
export type Root = (keys: ReadKeys, execution: ExecutionData) => Json | undefined | Promise<Json | undefined>;

/** What templates read of an execution. */
export interface ExecutionData extends Pick<Execution, "id" | "ambient"> {
  readonly values: Pick<ValueStore, "get" | "summary">;
}

/** Where in an execution a template is rendered, which decides the names that it sees. */
export interface ScopeContext {
  readonly execution: ExecutionData;
  readonly step: string;
  readonly names: Names;
  readonly locals: Locals;
  /** What a task that is being settled adds to `locals`. A merged copy would cost as much as the pipeline is long. */
  readonly written?: Pick<Locals, "labels" | "iter" | "ctx">;
  /** Writes to `vars` that the machine has yet to hear of. */
  readonly vars?: Refs;
  /** Names that exist only here, such as `output`. They win over all others. */
  readonly roots?: Readonly<Record<string, Root>>;
  /** Results that `names` does not have yet. A copy of all for each step would cost as much as the playbook is long. */
  readonly results?: Names["results"];
  /** A whole result is about to leave keyward, so it answers for `data` and `_ref` without having those keys. */
  readonly outbound?: boolean;
}

/** What a step's outcome offers without the items of its loop. */
const SUMMARY_KEYS = ["stats", "status", "error"];
const FIXED_ROOTS = ["workload", "ctx", "steps", "iter", "error", "execution_id", "catalog_id"];
/** A name that the playbook defines hides these. */
const YIELDING_ROOTS = ["job", "vars", "env", "path", "result"];

/** The same context, but it adds to `labels` those of each value that it loads. */
export function notingLabels(from: ScopeContext, labels: StoredLabel[]): ScopeContext {
  const { id, ambient, values } = from.execution;
  const seen = new Set<StoredValue["labels"]>();
  const noted = (value: StoredValue): StoredValue => {
    if (!seen.has(value.labels)) for (const label of value.labels ?? []) labels.push(label);
    seen.add(value.labels);
    return value;
  };
  const get: ValueStore["get"] = async (ref) => noted(await values.get(ref));
  const summary: ValueStore["summary"] = async (ref) => noted(await values.summary(ref));
  return { ...from, execution: { id, ambient, values: { get, summary } } };
}

/** Loads only the values that the templates need, so a step costs the same however much came before it. */
export async function loadScope(from: ScopeContext, needs: Needs | "all"): Promise<Scope> {
  const wanted = needs === "all" ? await everyName(from) : keysByRoot(needs);
  return objectOf([...wanted.keys()], (name) => lookUp(from, name, wanted.get(name)));
}

/** A result as templates see it under a step's name or a task's label. */
export async function viewOf(
  { id, values }: ExecutionData,
  ref: Ref | undefined,
  keys: ReadKeys,
  outbound: boolean = false,
): Promise<Json> {
  const value = await (keys?.every((key) => SUMMARY_KEYS.includes(key)) ? values.summary(ref) : values.get(ref));
  const data = value.intact;
  if (!isObject(data) || ref === undefined) return data;
  const added = { ...(!Object.hasOwn(data, "data") && { data }), ...(isLarge(value) && pointerTo(id, ref)) };
  const composite = compositeOf(ref);
  const belowResults = keys?.flatMap((key) => /^results\.(\D.*)/s.exec(key)?.[1] ?? []);
  if (composite !== undefined) for (const key of belowResults ?? []) checkBelowResults(data, key, composite);
  // NoETL's authors read a pipeline's task as `step.results.<label>`.
  const readsTasks = composite === "pipeline" && belowResults?.length !== 0;
  return withFallbacks(outbound ? data : { ...data, ...added }, {
    ...added,
    result: data,
    results: readsTasks ? data : undefined,
  });
}

/** Refuses `results.<key>` where `results` is something else, and the value is to be found by another spelling. */
function checkBelowResults(data: JsonObject, key: string, composite: "pipeline" | "loop"): void {
  const { results } = data;
  if (results === undefined || (isObject(results) && Object.hasOwn(results, key))) return;
  if (composite === "loop") {
    const hint = `Write \`results | map(attribute='${key}')\` for every item's, or \`results[-1].${key}\` for the last.`;
    throw new KeywardError("invalid_template", `A loop's \`results\` is a list, and has no \`${key}\`.`, hint);
  }
  if (!Object.hasOwn(data, key)) return;
  const message = `A task of the pipeline gave a \`results\` of its own, which has no \`${key}\`.`;
  throw new KeywardError(
    "invalid_template",
    message,
    `Leave out \`results\`: write the step's name, then \`.${key}\`.`,
  );
}

/** A copy that answers for keys that it lacks, without gaining them. */
export function withFallbacks(object: JsonObject, fallbacks: Readonly<Record<string, Json | undefined>>): JsonObject {
  const earlier = (object as MissingKeyHook)[missingKey];
  const value = (key: string): Json | undefined => own(fallbacks, key) ?? earlier?.(key);
  return Object.defineProperty({ ...object }, missingKey, { value });
}

export async function itemOf({ values }: ExecutionData, { items, index }: LoopItem): Promise<Json> {
  const { intact } = await values.get(items.ref);
  const list = items.from === "list" ? intact : (intact as JsonObject).rows;
  return (items.from === "frame" ? list : (list as Json[])[index]) ?? null;
}

async function objectOf(
  keys: Iterable<string>,
  valueOf: (key: string) => Promise<Json | undefined>,
): Promise<JsonObject> {
  const entries: [string, Json][] = [];
  for (const key of keys) {
    const value = await valueOf(key);
    if (value !== undefined) entries.push([key, value]);
  }
  return Object.fromEntries(entries);
}

export function loadAll({ values }: ExecutionData, refs: Refs): Promise<JsonObject> {
  return objectOf(Object.keys(refs), async (name) => (await values.get(refs[name])).intact);
}

export async function workloadOf({ values }: ExecutionData): Promise<JsonObject> {
  return (await values.get(WORKLOAD)).intact as JsonObject;
}

async function lookUp(from: ScopeContext, name: string, keys: ReadKeys): Promise<Json | undefined> {
  const root = from.roots && own(from.roots, name);
  const local = await root?.(keys, from.execution);
  if (local !== undefined) return local;
  const fixed = FIXED_ROOTS.includes(name) ? await engineRoot(from, name, keys) : undefined;
  if (fixed !== undefined) return fixed;
  const bare = await bareName(from, name, keys);
  return bare === undefined && YIELDING_ROOTS.includes(name) ? engineRoot(from, name, keys) : bare;
}

async function engineRoot(from: ScopeContext, name: string, keys: ReadKeys): Promise<Json | undefined> {
  const { execution, names, locals } = from;
  switch (name) {
    case "workload":
      return workloadOf(execution);
    case "ctx":
      return objectOf(keys ?? (await bareNames(from)), (key) => bareName(from, key, undefined));
    case "steps":
      return objectOf(keys ?? Object.keys({ ...names.results, ...from.results }), (step) =>
        callOf(execution, endingOf(from, step)),
      );
    case "vars":
      return {
        ...((await execution.values.get(VARS)).intact as JsonObject),
        ...(await loadAll(execution, { ...names.vars, ...from.vars })),
      };
    case "iter":
      return {
        ...(await loopNames(execution, locals.items, "iter")),
        ...(await loadAll(execution, { ...locals.iter, ...from.written?.iter })),
      };
    case "result":
      return locals.result === undefined ? undefined : viewOf(execution, locals.result, keys, from.outbound);
    case "error":
      return locals.error as Json | undefined;
    default:
      return execution.ambient[name];
  }
}

function endingOf({ names, results = {} }: ScopeContext, step: string): Completion | undefined {
  return own(results, step) ?? own(names.results, step);
}

async function bareName(from: ScopeContext, name: string, keys: ReadKeys): Promise<Json | undefined> {
  const { execution, names, locals } = from;
  const load = async (ref: Ref): Promise<Json> => (await execution.values.get(ref)).intact;
  const local = (layer: "labels" | "iter" | "ctx"): Ref | undefined =>
    (from.written && own(from.written[layer], name)) ?? own(locals[layer], name);
  const ofPipeline = local("iter");
  if (ofPipeline !== undefined) return load(ofPipeline);
  const ofTask = local("labels");
  if (ofTask !== undefined) return viewOf(execution, ofTask, keys, from.outbound);
  const ofLoop = locals.items.length > 0 ? own(await loopNames(execution, locals.items, "bare"), name) : undefined;
  if (ofLoop !== undefined) return ofLoop;
  const variable = own(locals.args, name) ?? local("ctx") ?? own(names.variables, name);
  if (variable !== undefined) return load(variable);
  const ofStep = endingOf(from, name);
  return ofStep ? viewOf(execution, ofStep.result, keys, from.outbound) : own(await workloadOf(execution), name);
}

/** The iterators and counters of the loops around a task, in one of their three spellings. */
export async function loopNames(
  execution: ExecutionData,
  items: readonly LoopItem[],
  use: "iter" | "bare" | "input",
): Promise<JsonObject> {
  const innermost = items.at(-1);
  if (!innermost) return {};
  const { index } = innermost;
  const { total } = innermost.items;
  const iterators: [string, Json][] = [];
  for (const item of items) iterators.push([item.iterator, await itemOf(execution, item)]);
  return {
    _index: index,
    _total: total,
    ...(use === "iter" && { _first: index === 0, _last: index === total - 1 }),
    ...(use === "bare" && { loop_index: index }),
    ...Object.fromEntries(iterators),
  };
}

async function callOf({ values }: ExecutionData, ending: Completion | undefined): Promise<Json | undefined> {
  if (!ending) return undefined;
  const { result, fault } = ending;
  const data = (await values.get(result)).intact;
  const context = { status: fault ? "error" : "success", data, error: (fault?.error ?? null) as Json };
  return { status: fault?.hard ? "FAILED" : "COMPLETED", context };
}

async function bareNames({ execution, names, locals, results = {}, written }: ScopeContext): Promise<Set<string>> {
  const loop = await loopNames(execution, locals.items, "bare");
  const { args, ctx, labels, iter } = locals;
  const layers = [
    await workloadOf(execution),
    names.results,
    results,
    names.variables,
    ctx,
    written?.ctx,
    args,
    loop,
    labels,
    written?.labels,
    iter,
    written?.iter,
  ];
  return new Set(layers.flatMap((layer) => Object.keys(layer ?? {})));
}

async function everyName(from: ScopeContext): Promise<Map<string, ReadKeys>> {
  const names = [...(await bareNames(from)), ...FIXED_ROOTS, ...YIELDING_ROOTS, ...Object.keys(from.roots ?? {})];
  return new Map(names.map((name) => [name, undefined]));
}

function keysByRoot({ paths }: Needs): Map<string, ReadKeys> {
  const wanted = new Map<string, ReadKeys>();
  for (const [root, key, below] of paths) {
    const earlier = wanted.has(root) ? wanted.get(root) : [];
    const deeper = key === "results" && below !== undefined ? [`results.${below}`] : [];
    wanted.set(root, key === undefined || !earlier ? undefined : [...earlier, key, ...deeper]);
  }
  return wanted;
}
