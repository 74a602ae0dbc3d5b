import { type Json, type JsonObject, isObject, parseJson, parseVerbatim, stringifyJson } from "../../../core/json.js";
import { bytesIn } from "../bytes.js";
import { charsetIn, encodeText } from "../charset.js";
import { configError } from "../errors.js";
import { asText, refuseSeveral } from "../fields.js";
import { type FilePart, multipart } from "./multipart.js";
import type { Original } from "./originals.js";

export interface RequestContent {
  readonly query: JsonObject;
  readonly body?: string | Buffer;
  readonly contentType?: string;
}

type Body = Omit<RequestContent, "query">;

const FORM = "application/x-www-form-urlencoded";
const MULTIPART = "multipart/form-data";
const JSON_TYPE = "application/json";
const OPENS_DOCUMENT = /^\s*[[{]/;

/** What the fields `json`, `form`, `data`, `payload` and `body` send. Only one may give a body. */
export async function contentOf(
  fields: Partial<JsonObject>,
  files: readonly FilePart[],
  method: string,
  contentType: string | undefined,
  originalOf: (value: Json) => Promise<Original | undefined>,
): Promise<RequestContent> {
  const { query, body: data } = splitData(fields.data, method);
  refuseSeveral({ ...fields, data }, ["json", "form", "data", "payload", "body"]);
  const value = fields.form ?? data ?? fields.payload ?? fields.body;
  if (files.length > 0) {
    if (fields.json !== undefined || !(contentType ?? MULTIPART).toLowerCase().startsWith(MULTIPART)) {
      throw configError("`files` are sent as a multipart form.", "Remove `json` and `Content-Type`, or use `body`.");
    }
    return { query, ...encodeForm(value ?? {}, MULTIPART, files) };
  }
  if (fields.json !== undefined) return { query, ...encodeString(documentOf(fields.json), contentType ?? JSON_TYPE) };
  if (value === undefined) return { query };
  // A form or a named charset asks for the value to be encoded anew.
  const isReencoded = fields.form !== undefined || /charset|form-/i.test(contentType ?? "");
  const original = isReencoded ? undefined : await originalOf(value);
  if (original) {
    const isUndeclaredJson = typeof value === "object" && !/json/i.test(original.contentType ?? "");
    return {
      query,
      body: original.bytes,
      contentType: contentType ?? (isUndeclaredJson ? JSON_TYPE : original.contentType),
    };
  }
  return { query, ...encode(value, contentType ?? (fields.form === undefined ? undefined : formTypeOf(value))) };
}

/** Scalars become text, a list repeats its name, and nulls are dropped. */
export function pairsOf(values: JsonObject): [string, string][] {
  return itemsOf(values).map(([name, item]) => {
    if (!bytesIn(item)) return [name, asText(item)];
    throw configError(`\`${name}\` holds bytes, which a query or a URL-encoded form cannot carry.`, "Use `files`.");
  });
}

function itemsOf(values: JsonObject): [string, Json][] {
  return Object.entries(values).flatMap(([name, value]) =>
    (Array.isArray(value) ? value : [value])
      .filter((item) => item !== null)
      .map((item): [string, Json] => [name, item]),
  );
}

function splitData(data: Json | undefined, method: string): { query: JsonObject; body?: Json } {
  const isQuery = ["GET", "HEAD", "DELETE"].includes(method);
  if (isQuery && typeof data === "string" && data.trimStart().startsWith("{")) {
    const parsed = parseVerbatim(data);
    if (parsed !== undefined) return splitData(parsed, method);
  }
  if (!isObject(data) || bytesIn(data)) return { query: {}, body: data };
  const keys = Object.keys(data);
  // `{query: "..."}` is a GraphQL body, so only a mapping there is taken for the URL's query.
  const isSplit = keys.length > 0 && keys.every((key) => key === "body" || (key === "query" && isObject(data.query)));
  if (isSplit) return { query: isObject(data.query) ? data.query : {}, body: data.body };
  return isQuery ? { query: data } : { query: {}, body: data };
}

/** Text that is JSON already is that document. */
function documentOf(value: Json): string {
  if (typeof value !== "string") return stringifyJson(value);
  if (parseJson(value) !== undefined) return value;
  if (!OPENS_DOCUMENT.test(value)) return stringifyJson(value);
  throw configError(
    "`json` is text that is not valid JSON.",
    "Write it as a mapping, or put values in with `| tojson`.",
  );
}

function formTypeOf(value: Json): string {
  return isObject(value) && itemsOf(value).some(([, item]) => bytesIn(item)) ? MULTIPART : FORM;
}

function encode(value: Json, contentType: string | undefined): Body {
  const bytes = bytesIn(value);
  if (bytes) return { body: bytes, contentType: contentType ?? "application/octet-stream" };
  if (typeof value === "string") {
    const isDocument = contentType === undefined && OPENS_DOCUMENT.test(value) && parseJson(value) !== undefined;
    return encodeString(value, isDocument ? JSON_TYPE : contentType);
  }
  const type = [FORM, MULTIPART].find((form) => contentType?.toLowerCase().startsWith(form));
  if (type === undefined) return encodeString(stringifyJson(value), contentType ?? JSON_TYPE);
  return { contentType, ...encodeForm(value, type, []) };
}

function encodeString(text: string, contentType: string | undefined): Body {
  const charset = charsetIn(contentType);
  const body = charset === "utf-8" ? text : encodeText(text, charset);
  if (body !== undefined) return { body, contentType };
  throw configError(`The body cannot be written in ${charset}, which \`Content-Type\` names.`, "Use `charset=utf-8`.");
}

function encodeForm(value: Json, type: string, files: readonly FilePart[]): Body {
  if (!isObject(value)) throw configError("A form must be a mapping.", "Write it as names and values.");
  if (type === FORM) return { body: new URLSearchParams(pairsOf(value)).toString() };
  const parts = itemsOf(value).map(([name, item]) => {
    const content = bytesIn(item);
    return content ? { name, filename: name, content } : { name, content: Buffer.from(asText(item)) };
  });
  return multipart([...parts, ...files]);
}
