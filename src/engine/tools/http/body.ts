import { randomUUID } from "node:crypto";
import { type Json, type JsonObject, isObject, stringifyJson } from "../../../core/json.js";
import { configError } from "../errors.js";
import { asText } from "../fields.js";

export interface RequestContent {
  readonly query: JsonObject;
  readonly body?: string;
  readonly contentType?: string;
}

const FORM = "application/x-www-form-urlencoded";

/** What the fields `json`, `form`, `data`, `payload` and `body` send. The first that is present gives the body. */
export function contentOf(
  fields: Partial<JsonObject>,
  method: string,
  contentType: string | undefined,
): RequestContent {
  const { query, body: data } = splitData(fields.data, method);
  if (fields.json !== undefined) {
    return { query, body: stringifyJson(fields.json), contentType: contentType ?? "application/json" };
  }
  if (fields.form !== undefined) return { query, ...encode(fields.form, contentType ?? FORM) };
  const value = data ?? fields.payload ?? fields.body;
  return value === undefined ? { query } : { query, ...encode(value, contentType) };
}

/** Scalars become text, a list repeats its name, and nulls are dropped. */
export function pairsOf(values: JsonObject): [string, string][] {
  return Object.entries(values).flatMap(([name, value]) =>
    (Array.isArray(value) ? value : [value])
      .filter((item) => item !== null)
      .map((item): [string, string] => [name, asText(item)]),
  );
}

function splitData(data: Json | undefined, method: string): { query: JsonObject; body?: Json } {
  if (!isObject(data)) return { query: {}, body: data };
  const keys = Object.keys(data);
  // `{query: "..."}` is a GraphQL body, so only a mapping there is taken for the URL's query.
  const isSplit = keys.length > 0 && keys.every((key) => key === "body" || (key === "query" && isObject(data.query)));
  if (isSplit) return { query: isObject(data.query) ? data.query : {}, body: data.body };
  return ["GET", "HEAD", "DELETE"].includes(method) ? { query: data } : { query: {}, body: data };
}

function encode(value: Json, contentType: string | undefined): Omit<RequestContent, "query"> {
  if (typeof value === "string") return { body: value, contentType };
  const type = contentType?.toLowerCase() ?? "";
  if (!type.startsWith(FORM) && !type.startsWith("multipart/form-data")) {
    return { body: stringifyJson(value), contentType: contentType ?? "application/json" };
  }
  if (!isObject(value)) throw configError("A form must be a mapping.", "Write it as names and values.");
  return type.startsWith(FORM)
    ? { body: new URLSearchParams(pairsOf(value)).toString(), contentType }
    : multipart(value);
}

function multipart(values: JsonObject): Omit<RequestContent, "query"> {
  const boundary = randomUUID();
  const parts = pairsOf(values).map(([name, value]) => {
    const quoted = name.replace(/["\r\n]/g, encodeURIComponent);
    return `--${boundary}\r\nContent-Disposition: form-data; name="${quoted}"\r\n\r\n${value}\r\n`;
  });
  return { body: `${parts.join("")}--${boundary}--\r\n`, contentType: `multipart/form-data; boundary=${boundary}` };
}
