import type { OutputContent, OutputFile } from "../../engine/task/files/list.js";
import { Reply } from "./reply.js";

export const OCTET_STREAM = "application/octet-stream";

/** A playbook chose the name and the bytes, so a browser is told to save them and never to show or run them. */
export function downloadHeaders({ name, size }: OutputFile): Record<string, string> {
  const escape = (character: string): string => `%${character.charCodeAt(0).toString(16)}`;
  const file = encodeURIComponent(name.slice(name.lastIndexOf("/") + 1)).replace(/['()*]/g, escape);
  return {
    "content-type": OCTET_STREAM,
    "content-length": String(size),
    "content-disposition": `attachment; filename*=UTF-8''${file}`,
    "content-security-policy": "default-src 'none'; sandbox",
    "x-content-type-options": "nosniff",
  };
}

export function downloadReply(file: OutputContent): Reply {
  async function* chunks(closed: AbortSignal): AsyncGenerator<Uint8Array> {
    for await (const chunk of file.content) {
      closed.throwIfAborted();
      yield chunk;
    }
  }
  return new Reply(chunks, { headers: downloadHeaders(file) });
}
