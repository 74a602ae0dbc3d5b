import type { Credential } from "../../../core/credential.js";
import { type Json, type JsonObject, isObject } from "../../../core/json.js";
import { needsOf } from "../../../template/index.js";
import { roughSize } from "../../tools/input-budget.js";
import { SCRIPT_CREDENTIAL } from "../../tools/scripts/source.js";
import type { Tool } from "../../tools/tool.js";
import type { Call } from "../call-types.js";
import { DataLabels, valuesRead } from "../data-labels.js";
import { type Bound, boundsOf } from "../secret-set.js";
import { type Auth, readAuth } from "./auth.js";
import { type CallCredentials, withCredentials } from "./call-credentials.js";
import { guardPrograms, guardPublished } from "./field-guards.js";
import type { Redactor } from "./redactor.js";
import { type Rendered, TaskRenderer } from "./render.js";
import { resolveAuth } from "./resolve-auth.js";
import { type TaskPart, joinNeeds, partOf, templatesOf } from "./task-templates.js";

/** A template can repeat one list inside another, and so make far more items than it took work. */
const MOST_MEASURED = 4_000_000;
/** Only code gets a copy of its input. Measuring a large one for each item of a loop would cost more than the calls. */
const MOST_GLANCED_AT = 1_000;

/** A task with its templates rendered and its credentials resolved. */
export interface Prepared {
  readonly input: JsonObject;
  readonly fields: JsonObject;
  readonly credentials: ReadonlyMap<string, Credential>;
  readonly labels: DataLabels;
  /** The entries behind the data that its templates read. */
  readonly fromData: readonly Bound[];
}

export async function prepare(
  call: Call,
  tool: Tool,
  callCredentials: CallCredentials,
  redactor: Redactor,
): Promise<Prepared> {
  const templates = templatesOf(call.task, tool);
  const parts = [partOf(call.stepInput), templates.input, templates.fields, templates.auth];
  const needs = joinNeeds(parts);
  // A name that the playbook defines comes first.
  const scope = { idempotency_key: call.idempotencyKey, ...(await call.scope(needs)) };
  const { inputValues, onUndefined, lenient } = call;
  const dataRead = (): Json => [inputValues, ...valuesRead(needs, scope)];
  const labels = new DataLabels(redactor);
  labels.labelData(dataRead, call.storedLabels);
  const fromData = boundsOf(labels.read);
  const renderer = new TaskRenderer({ scope, inputValues, callCredentials, labels, onUndefined, lenient });

  if (parts.some(({ secretStrings }) => secretStrings.length > 0)) {
    await resolveTogether(call, tool, parts, templates.auth.value, renderer, callCredentials);
  }
  const { input, fields, auth } = await renderWithinBudget(call, tool, () =>
    renderer.task(call.stepInput, templates, tool),
  );
  labels.maskFromNowOn([input, fields, auth]);
  const credentials = await resolveAuth(authsOf({ auth, fields }, tool), callCredentials, redactor);

  const labelled = { written: templates.fields.value, rendered: fields, labels };
  guardPrograms(tool, labelled);
  guardPublished(tool, labelled);
  if (tool.freeCode) redactor.shareWithOtherCode();
  return { input, fields, credentials, labels, fromData };
}

/** A size is known only after rendering. Without room for it, the rendering is dropped and made again when there is. */
async function renderWithinBudget(
  { workspace, key, signal }: Call,
  tool: Tool,
  render: () => Rendered,
): Promise<Rendered> {
  const holding = workspace.holding(key);
  const renderedOrSize = await withCredentials(() => {
    const rendered = render();
    const bytes =
      roughSize(rendered.fields, MOST_MEASURED) +
      roughSize(rendered.input, tool.freeCode ? MOST_MEASURED : MOST_GLANCED_AT);
    return holding.tryTake(bytes) ? rendered : bytes;
  });
  if (typeof renderedOrSize !== "number") return renderedOrSize;
  await holding.take(renderedOrSize, signal);
  return withCredentials(render);
}

export function authsOf(
  { auth, fields }: Pick<Rendered, "auth" | "fields">,
  tool: Pick<Tool, "impliedAuth" | "takesTokens">,
): Auth[] {
  const implied = Object.entries(tool.impliedAuth?.(fields) ?? {});
  return [
    ...Object.entries(auth).flatMap(([place, value]) => authsAt(place, value, tool)),
    ...implied.map(([localName, name]): Auth => ({ localName, source: { from: "operator", name }, fields: {} })),
  ];
}

/** Where a token is all that is needed, the resolver mints it from a Google key, and the key stays behind. */
function authsAt(place: string, value: Json, { takesTokens = false }: Pick<Tool, "takesTokens">): Auth[] {
  return readAuth(value, place).map((auth) =>
    auth.source?.from === "entry" && (takesTokens || place === SCRIPT_CREDENTIAL)
      ? { ...auth, source: { from: "token", name: auth.source.name } }
      : auth,
  );
}

/**
 * Starts at once every resolve whose name does not depend on the rendered input.
 * A failure is left for the rendering of the whole task to meet, so that the first as written is the one reported.
 */
async function resolveTogether(
  { task, stepInput }: Call,
  tool: Tool,
  parts: readonly TaskPart[],
  auth: JsonObject,
  renderer: TaskRenderer,
  callCredentials: CallCredentials,
): Promise<void> {
  const isInputName = (name: string): boolean =>
    name === "input" || Object.hasOwn(stepInput, name) || !isObject(task.input) || Object.hasOwn(task.input, name);
  const isIndependent = (value: Json): boolean =>
    needsOf(value).paths.every(([root]) => root === "keychain" || !isInputName(root));
  const renderEarly = (value: Json): Promise<Json> => withCredentials(() => renderer.early(value));
  const resolveNamed = async ([place, value]: [string, Json]): Promise<void> => {
    const sources = authsAt(place, await renderEarly(value), tool).flatMap(({ source }) => source ?? []);
    await Promise.allSettled(sources.map((source) => callCredentials.resolve(source)));
  };
  const secretStrings = parts.flatMap((part) => part.secretStrings).filter(isIndependent);
  const named = Object.entries(auth).filter(([, value]) => isIndependent(value));
  await Promise.allSettled([...secretStrings.map(renderEarly), ...named.map(resolveNamed)]);
}
