import { resolve } from "node:path";
import { type Credential, revealForTemplate } from "../../core/credential.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, own } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { needsOf, renderText } from "../../template/index.js";
import { readText } from "../files.js";

const ONE_VALUE = /^\s*\{\{\s*keychain(?:\.\w+|\[(?:"[^"]*"|'[^']*')\]){1,2}\s*\}\}\s*$/;

export interface FileTemplate {
  readonly source: string;
  /** Absolute. */
  readonly target: string;
  readonly text: string;
  /** Each is an entry's name and the keys below it. */
  readonly reads: readonly (readonly [name: string, ...keys: string[]])[];
}

/** Reads the templates that `--template SOURCE:TARGET` names. */
export async function readTemplates(options: readonly string[]): Promise<FileTemplate[]> {
  const templates: FileTemplate[] = [];
  for (const option of options) templates.push(await readTemplate(option));
  const paths = [...new Set(templates.map(({ source }) => resolve(source)))];
  for (const { target } of templates) {
    if (paths.includes(target)) {
      const message = `${target} is a template's source, or the target of two.`;
      throw new KeywardError("invalid_request", message, "Give each template a target of its own.");
    }
    paths.push(target);
  }
  return templates;
}

async function readTemplate(option: string): Promise<FileTemplate> {
  const [, source, target] = /^([^:]+):([^:]+)$/.exec(option) ?? [];
  if (source === undefined || target === undefined) {
    const hint = "Write it as --template app.conf.j2:/run/app/app.conf, with no other colon.";
    throw new KeywardError("invalid_request", `--template ${option} is not SOURCE:TARGET.`, hint);
  }
  const text = await readText(source);
  return inFile(source, () => {
    const paths = needsOf(text).paths.filter(([root]) => root === "keychain");
    if (paths.length === 0 || paths.some((path) => path.length === 1)) {
      const hint = 'Write {{ keychain.NAME.key }} or {{ keychain["NAME"].key }}, with the name spelt out.';
      const message = paths.length === 0 ? "It reads no entry." : "It reads `keychain` without naming an entry.";
      throw new KeywardError("invalid_template", message, hint);
    }
    return { source, target: resolve(target), text, reads: paths.map(([, name = "", ...keys]) => [name, ...keys]) };
  });
}

/** `credentials` has every entry that the template reads. */
export function renderFile(
  { source, text, reads }: FileTemplate,
  credentials: ReadonlyMap<string, Credential>,
  workload: JsonObject = {},
): Buffer {
  return inFile(source, () => {
    for (const path of reads) {
      const secret = secretAt(path, credentials);
      if (!secret || secret.isText || path.at(-1) === "base64") continue;
      if (ONE_VALUE.test(text)) return secret.reveal();
      throw unusable(path, "is binary", "Read its `base64` field, or make it the template's only content.");
    }
    const keychain = Object.fromEntries([...credentials].map(([name, each]) => [name, revealForTemplate(each)]));
    const options = { strict: true, strictRoots: ["keychain"], keepText: true };
    const render = (entries: JsonObject): string => renderText(text, { keychain: entries, workload }, options);
    for (const path of reads) refuseEmpty(path, keychain, render);
    const rendered = render(keychain);
    if (rendered.trim() !== "") return Buffer.from(rendered);
    throw new KeywardError("invalid_value", "It renders to nothing.", "Check its conditions against the secret.");
  });
}

function secretAt(
  [name, key]: FileTemplate["reads"][number],
  credentials: ReadonlyMap<string, Credential>,
): Secret | undefined {
  const value = credentials.get(name)?.value;
  return value instanceof Secret ? value : value && key !== undefined ? own(value, key) : undefined;
}

/** An entry that is read whole, as by a loop or `{% set %}`, is refused for an empty field that bears on the file. */
function refuseEmpty(
  [name, ...keys]: FileTemplate["reads"][number],
  keychain: JsonObject,
  render: (keychain: JsonObject) => string,
): void {
  const hint = "Store a value, or leave it out of the template. The file stays as it is until then.";
  const path = [name];
  let value = own(keychain, name);
  for (const key of keys) {
    const inner = isObject(value) ? own(value, key) : undefined;
    if (inner === undefined) break;
    path.push(key);
    value = inner;
  }
  if (isEmpty(value)) throw unusable(path, "is empty", hint);
  if (path.length > 1 || !isObject(value)) return;
  for (const [key, field] of Object.entries(value)) {
    if (isEmpty(field) && render({ ...keychain, [name]: { ...value, [key]: "filled" } }) !== render(keychain))
      throw unusable([name, key], "is empty", hint);
  }
}

function isEmpty(value: Json | undefined): boolean {
  return value === null || (typeof value === "string" && value.trim() === "");
}

function unusable(path: readonly string[], problem: string, hint: string): KeywardError {
  return new KeywardError("invalid_value", `\`${path.join(".")}\` ${problem}.`, hint);
}

function inFile<T>(source: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw asKeywardError(error).at(source);
  }
}
