import { KeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, own } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import { Secret } from "../../core/secret.js";
import { secretWorkloadPaths } from "../../keychain/entries/templates.js";
import { renderValue } from "../../template/index.js";
import type { RenderOptions, Scope, UndefinedUse } from "../../template/types.js";
import { VARS, WORKLOAD } from "../machine/protocol.js";
import type { Playbook } from "../playbook/model.js";
import { DataLabels, type StoredLabel } from "./data-labels.js";
import { type Definition, ambientNames, flowOptions } from "./definition.js";
import { Execution } from "./execution.js";
import { GapPaths } from "./gap-paths.js";
import { checkPayloadKeys, withBooleans } from "./payload-keys.js";
import type { Runtime } from "./runtime.js";
import type { KnownSecret } from "./secret-set.js";

export interface StartInputs extends Omit<Definition, "policy" | "recordedAt"> {
  readonly payload: JsonObject;
  /** Secrets that the payload may hold. */
  readonly secrets: readonly KnownSecret[];
  readonly payloadLabels?: readonly StoredLabel[];
}

interface DefaultOptions {
  readonly labels?: DataLabels;
  readonly lenient?: boolean;
  /** Gains the path of each text in which a value prints as nothing. */
  readonly gaps?: GapPaths;
}

/** A new execution with its workload rendered, for a driver to commit and start. */
export async function begin(runtime: Runtime, inputs: StartInputs): Promise<Execution> {
  const { payload: sent, secrets, payloadLabels = [], ...given } = inputs;
  const { settings } = runtime;
  const { playbook, inherited } = given;
  const policy = {
    lenient: inherited.lenient,
    maxStepRuns: settings.max_step_runs,
    maxTaskRuns: settings.max_task_runs,
    maxLoopItems: settings.max_loop_items,
  };
  const isChecked = !inherited.lenient && !given.retry;
  const pinned = isChecked ? runtime.callerOf(inherited.starter).workload : undefined;
  const payload = isChecked ? withBooleans(playbook, sent, pinned) : sent;
  const definition = { payloadKeys: Object.keys(payload), ...given, policy, recordedAt: new Date().toISOString() };
  const gaps = gapsInDefaults(playbook, payload, ambientNames(definition, runtime));
  const execution = await Execution.create(runtime, {
    ...definition,
    defaultGaps: [...(given.defaultGaps ?? []), ...gaps],
  });
  const feedingEntries = (workload: JsonObject): KnownSecret[] =>
    secretWorkloadPaths(playbook.keychain).flatMap((path) => secretsAt(workload, path));

  execution.secrets.keep([...secrets, ...feedingEntries(payload)]);
  try {
    if (isChecked) checkPayloadKeys(playbook, payload, pinned);
    const labels = new DataLabels(execution.secrets);
    labels.labelData(() => payload, payloadLabels);
    const options = { labels, lenient: inherited.lenient };
    const workload = renderWorkload(playbook.workload, payload, execution.ambient, options);
    if (execution.secrets.keep(feedingEntries(workload)) > 0) labels.search(workload);
    execution.keep(WORKLOAD, workload, labels);
    execution.keep(VARS, renderVars(playbook, workload, execution.ambient, options), labels);
  } catch (error) {
    if (!(error instanceof KeywardError)) throw error;
    const { message, hint } = execution.secrets.mask({ message: error.message, hint: error.hint });
    throw new KeywardError(error.code, message, hint);
  }
  return execution;
}

/** Defaults are rendered once, in the order written. A payload is data, and never rendered. */
export function renderWorkload(
  defaults: JsonObject,
  payload: JsonObject,
  ambient: JsonObject,
  options: DefaultOptions = {},
): JsonObject {
  let rendered: JsonObject = {};
  for (const [key, written] of Object.entries(defaults)) {
    const workload = { ...rendered, ...payload };
    const scope = { ...ambient, payload, input: payload, ...workload, workload, execution_id: ambient.execution_id };
    const value = Object.hasOwn(payload, key) ? null : renderDefault(["workload", key], written, scope, options);
    rendered = { ...rendered, [key]: value };
  }
  return { ...rendered, ...payload };
}

function renderVars({ vars }: Playbook, workload: JsonObject, ambient: JsonObject, options: DefaultOptions): Json {
  return renderDefault(["vars"], vars, { ...ambient, ...workload, workload }, options);
}

/** A trial rendering, since the definition that holds the gaps is needed before the defaults can be labelled. */
function gapsInDefaults(playbook: Playbook, payload: JsonObject, ambient: JsonObject): Path[] {
  const options = { gaps: new GapPaths(), lenient: true };
  try {
    renderVars(playbook, renderWorkload(playbook.workload, payload, ambient, options), ambient, options);
  } catch (error) {
    // The real rendering meets it too, and masks its message.
    if (!(error instanceof KeywardError)) throw error;
  }
  return options.gaps.list;
}

function renderDefault(
  place: Path,
  written: Json,
  scope: Scope,
  { labels, lenient, gaps = new GapPaths() }: DefaultOptions,
): Json {
  // A default may read a payload key that was not given, so only a likely misspelling is refused.
  const note = ({ message, meant, tested }: UndefinedUse): void => {
    if (meant === undefined || tested || lenient) return;
    throw new KeywardError("invalid_template", message, `Did you mean \`${meant}\`? If not, give it a \`default\`.`);
  };
  const hasGap = (path: Path): boolean => gaps.has(path) || gaps.has(["workload", ...path]);
  const onUndefined = { note, names: () => Object.keys(scope), isIncomplete: () => false, hasGap };
  const options = { ...flowOptions, labels, onUndefined };
  const optionsAt = (below: Path): RenderOptions => gaps.noting(options, [...place, ...below]);
  try {
    return renderValue(written, scope, options, optionsAt);
  } catch (error) {
    throw error instanceof KeywardError ? error.at(`\`${place.join(".")}\``) : error;
  }
}

function secretsAt(value: Json | undefined, [key, ...rest]: readonly string[]): KnownSecret[] {
  if (key !== undefined) return isObject(value) ? secretsAt(own(value, key), rest) : [];
  return value === undefined || value === null ? [] : [{ secret: Secret.fromJson(value) }];
}
