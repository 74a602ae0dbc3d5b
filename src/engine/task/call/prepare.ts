import { type Credential, revealForTemplate } from "../../../core/credential.js";
import { type Json, type JsonObject, isObject, own } from "../../../core/json.js";
import { needsOf } from "../../../template/index.js";
import { type MissingKeyHook, type Needs, type Scope, missingKey } from "../../../template/types.js";
import { SCRIPT_CREDENTIAL } from "../../tools/scripts/source.js";
import type { Tool } from "../../tools/tool.js";
import type { Call, KnownSecret } from "../call-types.js";
import { type Auth, readAuth } from "./auth.js";
import { type CallCredentials, withCredentials } from "./call-credentials.js";
import { redactDerived } from "./derived.js";
import { guardPrograms, guardPublished, hasGuardedField } from "./field-guards.js";
import type { Redactor } from "./redactor.js";
import { type Rendered, TaskRenderer, type RenderInputs } from "./render.js";
import { resolveAuth } from "./resolve-auth.js";
import { renderBothWays } from "./stand-in.js";
import { type TaskPart, joinNeeds, literalsIn, stepInputOf, templatesOf } from "./task-templates.js";

/** A task with its templates rendered and its credentials resolved. */
export interface Prepared {
  readonly input: JsonObject;
  readonly fields: JsonObject;
  readonly credentials: ReadonlyMap<string, Credential>;
  /** The secrets of earlier steps that its templates read. */
  readonly fromData: readonly KnownSecret[];
}

export async function prepare(
  call: Call,
  tool: Tool,
  keyring: CallCredentials,
  concealment: Redactor,
): Promise<Prepared> {
  const templates = templatesOf(call.task, tool);
  const parts = [stepInputOf(call.stepInput), templates.input, templates.fields, templates.auth];
  const needs = joinNeeds(parts);
  const scope = await call.scope(needs);
  const { inputValues } = call;
  const values: RenderInputs = { scope, inputValues, keyring, now: new Date(), reveal: revealForTemplate };
  const renderTask = (from: RenderInputs): Rendered => new TaskRenderer(from).task(call.stepInput, templates, tool);

  if (parts.some(({ secretStrings }) => secretStrings.length > 0)) {
    await resolveTogether(call, tool, parts, templates.auth.value, new TaskRenderer(values), keyring);
  }
  const rendered = await withCredentials(() => renderTask(values));
  const credentials = await resolveAuth(authsOf(rendered, tool), keyring, concealment);
  const dataRead = (): Json => [inputValues, ...valuesRead(needs, scope)];
  const fromData = call.knownSecrets.length === 0 ? [] : concealment.find(dataRead());

  if (keyring.templated.size > 0 || (fromData.length > 0 && hasGuardedField(tool, rendered.fields))) {
    const plain = (): Json => [dataRead(), parts.map(({ value }) => literalsIn(value))];
    const renderings = renderBothWays({ values, keyring, plain, render: renderTask }, concealment);
    guardPrograms(tool, rendered.fields, renderings.harmless.fields);
    guardPublished(tool, rendered.fields, renderings.harmless.fields);
    redactDerived(renderings, concealment, [...keyring.templated]);
  }
  if (tool.freeCode) concealment.shareWithOtherCode();
  return { input: rendered.input, fields: rendered.fields, credentials, fromData };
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
 * A failure is left for the real rendering to meet, so that the first as written is the one reported.
 */
async function resolveTogether(
  { task, stepInput }: Call,
  tool: Tool,
  parts: readonly TaskPart[],
  auth: JsonObject,
  renderer: TaskRenderer,
  keyring: CallCredentials,
): Promise<void> {
  const isInputName = (name: string): boolean =>
    name === "input" || Object.hasOwn(stepInput, name) || !isObject(task.input) || Object.hasOwn(task.input, name);
  const isIndependent = (value: Json): boolean =>
    needsOf(value).paths.every(([root]) => root === "keychain" || !isInputName(root));
  const renderEarly = (value: Json): Promise<Json> => withCredentials(() => renderer.early(value));
  const resolveNamed = async ([place, value]: [string, Json]): Promise<void> => {
    const sources = authsAt(place, await renderEarly(value), tool).flatMap(({ source }) => source ?? []);
    await Promise.allSettled(sources.map((source) => keyring.resolve(source)));
  };
  const secretStrings = parts.flatMap((part) => part.secretStrings).filter(isIndependent);
  const named = Object.entries(auth).filter(([, value]) => isIndependent(value));
  await Promise.allSettled([...secretStrings.map(renderEarly), ...named.map(resolveNamed)]);
}

/** The value at each path that the templates read, or the nearest above it that exists. */
function valuesRead({ paths }: Needs, scope: Scope): Json[] {
  const values = paths.map(([root, ...keys]) => {
    let value = own(scope, root) ?? null;
    for (const key of keys) {
      if (!isObject(value)) break;
      value = own(value, key) ?? (value as MissingKeyHook)[missingKey]?.(key) ?? null;
    }
    return value;
  });
  return [...new Set(values)];
}
