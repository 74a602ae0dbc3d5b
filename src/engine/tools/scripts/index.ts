import * as z from "zod";
import { type JsonObject, isObject, own } from "../../../core/json.js";
import type { Finding } from "../../../core/problems.js";
import { decodeText } from "../charset.js";
import { checkWord } from "../choices.js";
import { configError } from "../errors.js";
import { isUnrendered, jsonObject, parseFields, refuseFirst, text } from "../fields.js";
import type { ToolCall } from "../tool.js";
import type { ScriptSource } from "./source.js";

const SOURCES: Readonly<Record<string, ScriptSource>> = {
  inline: (_, { source }) => Promise.resolve(parseFields(z.object({ code: text }), source).code),
  file: async (call, script) => (await import("./file.js")).readScriptFile(call, script),
  http: async (call, script) => (await import("./http.js")).fetchScript(call, script),
  gcs: async (call, script) => (await import("./gcs.js")).fetchGcsScript(call, script),
  s3: async (call, script) => (await import("./s3.js")).fetchS3Script(call, script),
};

const TYPE_BY_SCHEME: Readonly<Record<string, string>> = { http: "http", https: "http", gs: "gcs", s3: "s3" };

const schema = z.object({ script: z.object({ uri: text.default(""), source: jsonObject.default({}) }) });

/** The text of the call's `script`, or undefined if it has none. It is never rendered as a template. */
export async function loadScript(call: ToolCall): Promise<string | undefined> {
  if ((call.fields.script ?? null) === null) return undefined;
  const { script } = parseFields(schema, call.fields);
  const type = typeOf(script.uri, script.source);
  refuseFirst(checkType(type));
  return (await own(SOURCES, type)?.(call, script))?.replace(/^\uFEFF/, "");
}

/** For `Tool.check`. */
export function checkScript({ script }: JsonObject): Finding[] {
  const type = isObject(script) && isObject(script.source) ? script.source.type : undefined;
  return typeof type !== "string" || isUnrendered(type) ? [] : checkType(type.toLowerCase());
}

/** A program that is written in base64, as fields such as `code_b64` hold it. */
export function decodeProgram(field: string, encoded: string): string {
  const program = /^[\w+/\s-]*={0,2}$/.test(encoded.trimEnd()) ? decodeText(Buffer.from(encoded, "base64")) : undefined;
  if (program !== undefined) return program;
  throw configError(`\`${field}\` is not base64 of UTF-8 text.`, "Encode it, or use the field that takes plain text.");
}

function typeOf(uri: string, source: JsonObject): string {
  if (typeof source.type === "string") return source.type.toLowerCase();
  return own(TYPE_BY_SCHEME, uri.split("://")[0] ?? "") ?? "file";
}

function checkType(type: string): Finding[] {
  return checkWord(["script", "source", "type"], type, Object.keys(SOURCES));
}
