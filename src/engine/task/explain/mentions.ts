import { ifValid } from "../../../core/errors.js";
import { type Json, type JsonObject, isObject, mapValues } from "../../../core/json.js";
import { needsOf, renderText } from "../../../template/index.js";
import { type MissingKeyHook, missingKey } from "../../../template/types.js";
import type { Task } from "../../playbook/model.js";
import type { Tool } from "../../tools/tool.js";
import type { CredentialOrigin } from "../call/auth.js";
import { authsOf } from "../call/prepare.js";
import { type TaskPart, partOf, templatesOf } from "../call/task-templates.js";
import type { StaticScope } from "./static-scope.js";

/** A credential that a task names. With no `source`, its name is known only at run time, from the template `written`. */
export type Mention = { readonly via: "auth" | "template" } & (
  { readonly source: CredentialOrigin } | { readonly source?: never; readonly written: string }
);

/** Stands for any credential: it has every key. */
const ANY_VALUE: JsonObject & MissingKeyHook = { [missingKey]: () => ANY_VALUE };

/** Every credential that the task may ask for, whichever branch of a template it takes. */
export function mentionsOf(
  task: Task,
  stepInput: JsonObject,
  tool: Tool | undefined,
  staticScope: StaticScope,
): Mention[] {
  const { input, fields, auth } = templatesOf(task, tool);
  const forInput = staticScope.under(stepInput);
  const forFields = forInput.under(task.input);
  const inTemplates = ({ secretStrings }: TaskPart, known: StaticScope): Mention[] =>
    secretStrings.flatMap((text) => mentionsInTemplate(text, known));
  const all = [
    ...mentionsInAuth(auth.value, fields.value, tool ?? {}, forFields),
    ...inTemplates(partOf(stepInput), staticScope),
    ...inTemplates(input, forInput),
    ...inTemplates(fields, forFields),
    ...inTemplates(auth, forFields),
  ];
  return [...new Map(all.map((mention) => [JSON.stringify(mention), mention])).values()];
}

function mentionsInAuth(
  auth: JsonObject,
  fields: JsonObject,
  tool: Pick<Tool, "impliedAuth">,
  staticScope: StaticScope,
): Mention[] {
  const unknown = new Set<string>();
  const renderKnown = (value: Json): Json => {
    if (isObject(value)) return mapValues(value, renderKnown);
    const rendered = staticScope.render(value);
    if (rendered === undefined && typeof value === "string") unknown.add(value.trim());
    return rendered === undefined ? value : rendered;
  };
  const auths = authsOf({ auth: mapValues(auth, renderKnown), fields: mapValues(fields, renderKnown) }, tool);
  return auths.flatMap(({ source }): Mention[] => {
    if (!source) return [];
    const name = source.from === "provider" ? source.reference : source.name;
    return [unknown.has(name) ? { via: "auth", written: name } : { via: "auth", source }];
  });
}

function mentionsInTemplate(text: string, staticScope: StaticScope): Mention[] {
  const needs = needsOf(text);
  const entries = needs.paths.filter(([root]) => root === "keychain").map(([, name]) => name);
  const tokens = needs.calls.filter(({ name }) => name === "token").map(({ args }) => args[0]);
  const constant = [...sourcesNamed("entry", entries), ...sourcesNamed("token", tokens)];
  const allConstant = constant.length === entries.length + tokens.length;
  const computed = allConstant ? [] : staticScope.knows(needs) ? computedSources(text, staticScope) : undefined;
  const mentions = [...constant, ...(computed ?? [])].map((source): Mention => ({ via: "template", source }));
  return computed ? mentions : [...mentions, { via: "template", written: text }];
}

function sourcesNamed(from: "entry" | "token", names: readonly (Json | undefined)[]): CredentialOrigin[] {
  return names.filter((name) => typeof name === "string").map((name) => ({ from, name }));
}

/** Renders the template against a keychain that only takes notes. Undefined if it needs a real value to go on. */
function computedSources(text: string, { scope }: StaticScope): CredentialOrigin[] | undefined {
  const sources: CredentialOrigin[] = [];
  const noting =
    (from: "entry" | "token") =>
    (name: Json | undefined): Json => {
      sources.push(...sourcesNamed(from, [name]));
      return ANY_VALUE;
    };
  const keychain: JsonObject & MissingKeyHook = { [missingKey]: noting("entry") };
  const functions = { token: noting("token"), now: () => "" };
  const rendered = ifValid(() => renderText(text, { ...scope, keychain }, { functions }));
  return rendered !== undefined && sources.length > 0 ? sources : undefined;
}
