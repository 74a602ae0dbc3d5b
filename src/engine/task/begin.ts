import { KeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, own } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { secretWorkloadPaths } from "../../keychain/entries/templates.js";
import { renderValue } from "../../template/index.js";
import type { Scope, UndefinedUse } from "../../template/types.js";
import { VARS, WORKLOAD } from "../machine/protocol.js";
import { DataLabels, type StoredLabel } from "./data-labels.js";
import { type Definition, flowOptions } from "./definition.js";
import { Execution } from "./execution.js";
import { checkPayloadKeys } from "./payload-keys.js";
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
}

/** A new execution with its workload rendered, for a driver to commit and start. */
export async function begin(runtime: Runtime, inputs: StartInputs): Promise<Execution> {
  const { payload, secrets, payloadLabels = [], ...given } = inputs;
  const { settings } = runtime;
  const { playbook, inherited } = given;
  const policy = {
    lenient: inherited.lenient,
    maxStepRuns: settings.max_step_runs,
    maxTaskRuns: settings.max_task_runs,
    maxLoopItems: settings.max_loop_items,
  };
  const execution = await Execution.create(runtime, {
    payloadKeys: Object.keys(payload),
    ...given,
    policy,
    recordedAt: new Date().toISOString(),
  });
  const feedingEntries = (workload: JsonObject): KnownSecret[] =>
    secretWorkloadPaths(playbook.keychain).flatMap((path) => secretsAt(workload, path));

  execution.secrets.keep([...secrets, ...feedingEntries(payload)]);
  try {
    if (!inherited.lenient && !given.retry)
      checkPayloadKeys(playbook, payload, runtime.callerOf(inherited.starter).workload);
    const labels = new DataLabels(execution.secrets);
    labels.labelData(() => payload, payloadLabels);
    const options = { labels, lenient: inherited.lenient };
    const workload = renderWorkload(playbook.workload, payload, execution.ambient, options);
    if (execution.secrets.keep(feedingEntries(workload)) > 0) labels.search(workload);
    execution.keep(WORKLOAD, workload, labels);
    const vars = renderDefault("vars", playbook.vars, { ...execution.ambient, ...workload, workload }, options);
    execution.keep(VARS, vars, labels);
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
    const value = Object.hasOwn(payload, key) ? null : renderDefault(`workload.${key}`, written, scope, options);
    rendered = { ...rendered, [key]: value };
  }
  return { ...rendered, ...payload };
}

function renderDefault(place: string, written: Json, scope: Scope, { labels, lenient }: DefaultOptions): Json {
  // A default may read a payload key that was not given, so only a likely misspelling is refused.
  const note = ({ message, meant, tested }: UndefinedUse): void => {
    if (meant === undefined || tested || lenient) return;
    throw new KeywardError("invalid_template", message, `Did you mean \`${meant}\`? If not, give it a \`default\`.`);
  };
  const onUndefined = { note, names: () => Object.keys(scope), isIncomplete: () => false };
  try {
    return renderValue(written, scope, { ...flowOptions, labels, onUndefined });
  } catch (error) {
    throw error instanceof KeywardError ? error.at(`\`${place}\``) : error;
  }
}

function secretsAt(value: Json | undefined, [key, ...rest]: readonly string[]): KnownSecret[] {
  if (key !== undefined) return isObject(value) ? secretsAt(own(value, key), rest) : [];
  return value === undefined || value === null ? [] : [{ secret: Secret.fromJson(value) }];
}
