import { type Json, type JsonObject, stringifyJson } from "../../../core/json.js";
import type { Tool } from "../../tools/tool.js";
import { fieldAt } from "./field-guards.js";

const BODY_FIELDS = ["params", "json", "form", "data", "payload", "body"];

/** The SQL, shell command or HTTP request in a tool's rendered fields. Headers are left out, as logins travel there. */
export function describeRequest(tool: Tool, fields: JsonObject, mask: (value: Json) => Json): string | undefined {
  const textAt = (path: string): string[] => {
    const value = fieldAt(fields, path);
    if (value === undefined || value === null) return [];
    const masked = mask(value);
    const parts = Array.isArray(masked) && !BODY_FIELDS.includes(path) ? masked : [masked];
    return parts.map((part) => (typeof part === "string" ? part.trim() : stringifyJson(part)));
  };
  const labelled = (name: string): string[] => textAt(name).map((text) => `${name}: ${text}`);
  if (tool.kind === "http") {
    const [[method = "GET"], [url = ""]] = [textAt("method"), [...textAt("url"), ...textAt("endpoint")]];
    const line = `${method.toUpperCase()} ${url.replace(/^(\w+:\/\/)[^/?#]*@/, "$1")}`;
    return [line, ...BODY_FIELDS.flatMap(labelled)].join("\n");
  }
  const programs = Object.entries(tool.programs ?? {})
    .filter(([name, language]) => language !== "code" && name !== "script" && !name.endsWith("_b64"))
    .flatMap(([name]) => textAt(name));
  return programs.length > 0 ? [...programs, ...labelled("params")].join("\n") : undefined;
}
