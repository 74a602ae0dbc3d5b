import { isUtf8 } from "node:buffer";
import { KeywardError } from "../../core/errors.js";
import { describeJsonError, placeOfRepeatedKey } from "../../core/json-error.js";
import { type JsonObject, isObject, mapValues, parseVerbatim } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { checkShape } from "../../core/shape.js";
import { parseYamlAs } from "../../core/yaml.js";
import type { Fixtures } from "../../engine/task/call-types.js";
import { fixturesSchema } from "../../engine/task/fixtures.js";
import { readBytes, readText } from "../files.js";
import { typedSetting } from "./typed-setting.js";

/** What `--payload` and `--set` lay over the workload's `defaults`. */
export async function readWorkload(
  { payload, set = {} }: { readonly payload?: string; readonly set?: Readonly<Record<string, string>> },
  defaults: JsonObject,
): Promise<JsonObject> {
  return { ...(await readPayload(payload)), ...mapValues(set, (text, key) => typedSetting(key, text, defaults)) };
}

/** `--payload`: a JSON object, or `@FILE` for one in a file. */
async function readPayload(option: string | undefined): Promise<JsonObject> {
  if (option === undefined) return {};
  const file = option.startsWith("@") ? option.slice(1) : undefined;
  const text = file === undefined ? option : await readText(file);
  const payload = parseVerbatim(text);
  if (isObject(payload)) {
    const place = placeOfRepeatedKey(text);
    if (place === undefined) return payload;
    throw new KeywardError(
      "invalid_request",
      `${file ?? "--payload"} repeats a key at ${place}.`,
      "Keep one of the two.",
    );
  }
  const [cause, hint] =
    payload === undefined
      ? describeJsonError(text)
      : ["is not a JSON object", `Give an object, as in --payload '{"limit": 10}' or --payload @payload.json.`];
  throw new KeywardError("invalid_request", `${file ?? "--payload"} ${cause}.`, hint);
}

/** `--secret KEY=@FILE`. A value is never taken from the arguments, which every process on the machine can read. */
export async function readSecrets(options: Readonly<Record<string, string>> = {}): Promise<Record<string, Secret>> {
  const secrets: [string, Secret][] = [];
  for (const [key, source] of Object.entries(options)) {
    if (!source.startsWith("@")) {
      throw new KeywardError(
        "invalid_request",
        `--secret ${key} does not name a file.`,
        `Write --secret ${key}=@FILE, or ${key}=@- for standard input. Other users can see a command's arguments.`,
      );
    }
    secrets.push([key, secretIn(await readBytes(source.slice(1)))]);
  }
  return Object.fromEntries(secrets);
}

/** An editor's byte order mark and final line ending are no part of a one-line secret. Other files stay exact. */
function secretIn(bytes: Buffer): Secret {
  const line = isUtf8(bytes) ? /^\uFEFF?([^\r\n]*)(?:\r?\n)?$/.exec(bytes.toString())?.[1] : undefined;
  return new Secret(line ?? bytes);
}

/** `--fixtures`. The file is YAML or JSON. */
export async function readFixtures(file: string): Promise<Fixtures> {
  return parseYamlAs(await readText(file), file, (value) => checkShape(fixturesSchema, value ?? {})).value;
}
