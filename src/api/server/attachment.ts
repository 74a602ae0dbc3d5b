import type { OutgoingHttpHeaders } from "node:http";

/** Has a browser save the reply as `keyward-<what>-<time>.<extension>`. */
export function attachment(what: string, extension: string): OutgoingHttpHeaders {
  const time = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  return {
    "content-disposition": `attachment; filename="keyward-${what}-${time}.${extension}"`,
    "x-content-type-options": "nosniff",
  };
}
