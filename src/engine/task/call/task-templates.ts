import { type Json, type JsonObject, isObject, own } from "../../../core/json.js";
import type { Path } from "../../../core/problems.js";
import { needsOf } from "../../../template/index.js";
import type { Needs } from "../../../template/types.js";
import type { Task } from "../../playbook/model.js";
import { readsKeychain } from "../../playbook/templates.js";
import type { Tool } from "../../tools/tool.js";
import { leavesOf } from "../data-labels.js";

/** A part of a task that is rendered as one. */
export interface TaskPart<T extends Json = Json> {
  readonly value: T;
  readonly needs: Needs;
  /** Its strings that read the keychain. */
  readonly secretStrings: readonly string[];
}

/** A task's templates, sorted by when and how they are rendered. */
export interface TaskTemplates {
  readonly input: TaskPart;
  readonly fields: TaskPart<JsonObject>;
  /** Each place that names credentials, by its dotted path. */
  readonly auth: TaskPart<JsonObject>;
}

export function templatesOf(task: Task, tool: Pick<Tool, "authPaths"> | undefined): TaskTemplates {
  const { auth, fields } = separateAuth(task.fields, tool?.authPaths ?? []);
  return { input: partOf(task.input), fields: partOf(fields), auth: partOf(auth) };
}

export function joinNeeds(all: readonly TaskPart[]): Needs {
  return { paths: all.flatMap(({ needs }) => needs.paths), calls: all.flatMap(({ needs }) => needs.calls) };
}

export function partOf<T extends Json>(value: T): TaskPart<T> {
  const needs = needsOf(value);
  const secretStrings = readsKeychain(needs) ? stringsIn(value).filter((text) => readsKeychain(needsOf(text))) : [];
  return { value, needs, secretStrings };
}

function stringsIn(value: Json): string[] {
  return leavesOf(value).filter((leaf) => typeof leaf === "string");
}

function separateAuth(written: JsonObject, authPaths: readonly Path[]): { auth: JsonObject; fields: JsonObject } {
  const { auth: main, credential, ...others } = written;
  const lone = main ?? credential;
  const auth: JsonObject = lone === undefined ? {} : { auth: lone };
  let fields: JsonObject = others;
  for (const path of authPaths) {
    const [found, rest] = takeOut(fields, path);
    if (found !== undefined && found !== null) auth[path.join(".")] = found;
    fields = rest;
  }
  return { auth, fields };
}

/** Only what the playbook wrote can name a credential: a value that a template brings there does not. */
function takeOut(object: JsonObject, [head, ...tail]: Path): [found: Json | undefined, rest: JsonObject] {
  const key = String(head);
  const value = own(object, key);
  if (tail.length === 0) return [value, Object.fromEntries(Object.entries(object).filter(([other]) => other !== key))];
  if (!isObject(value)) return [undefined, object];
  const [found, rest] = takeOut(value, tail);
  return [found, { ...object, [key]: rest }];
}
