import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import * as z from "zod";
import { type Json, type JsonObject, isObject } from "../../../core/json.js";
import { bytesIn } from "../bytes.js";
import { anyJson, asText, parseFields, text } from "../fields.js";
import { byteBudget } from "../payload.js";
import { readSandboxedFile } from "../sandboxed-file.js";
import type { ToolCall } from "../tool.js";
import { originalOf } from "./originals.js";

/** A part of a form. One with a `filename` is a file. */
export interface FilePart {
  readonly name: string;
  readonly content: Buffer;
  readonly filename?: string;
  readonly contentType?: string;
}

const schema = z.object({
  file: z
    .strictObject({
      content: anyJson.optional(),
      path: text.optional(),
      filename: text.optional(),
      content_type: z
        .string()
        .regex(/^[ -~]+$/, "must be a media type such as text/csv")
        .optional(),
    })
    .refine(({ content, path }) => ((content ?? null) === null) !== (path === undefined), "needs `content` or `path`"),
});

/** The files that the field `files` names. A list gives several under one name. */
export async function readFiles(call: ToolCall, files: JsonObject): Promise<FilePart[]> {
  const spend = byteBudget(call, "The upload");
  const parts: FilePart[] = [];
  for (const [name, value] of Object.entries(files)) {
    for (const item of Array.isArray(value) ? value : [value]) {
      const part = await readFile(call, name, item);
      spend(part.content.length);
      parts.push(part);
    }
  }
  return parts;
}

async function readFile(call: ToolCall, name: string, value: Json): Promise<FilePart> {
  const { file } = parseFields(schema, { file: isObject(value) && !bytesIn(value) ? value : { content: value } });
  const { content = null, path, filename = basename(path ?? name), content_type: contentType } = file;
  const bytes = path === undefined ? bytesIn(content) : await readSandboxedFile(call, path, "file");
  const original = bytes ? undefined : await originalOf(call, content);
  return { name, filename, contentType, content: bytes ?? original?.bytes ?? Buffer.from(asText(content)) };
}

export function multipart(parts: readonly FilePart[]): { body: Buffer; contentType: string } {
  const boundary = randomUUID();
  const quoted = (name: string): string => `"${name.replace(/["\r\n]/g, encodeURIComponent)}"`;
  const chunks = parts.flatMap(({ name, content, filename, contentType = "application/octet-stream" }) => {
    const file = filename === undefined ? "" : `; filename=${quoted(filename)}\r\nContent-Type: ${contentType}`;
    const head = `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(name)}${file}\r\n\r\n`;
    return [Buffer.from(head), content, Buffer.from("\r\n")];
  });
  return {
    body: Buffer.concat([...chunks, Buffer.from(`--${boundary}--\r\n`)]),
    contentType: `multipart/form-data; boundary=${boundary}`,
  };
}
