import { TIMEOUT_FIELDS, needsOneOf } from "../fields.js";
import type { Tool } from "../tool.js";

/** Uploads a file to Google Cloud Storage. */
export const gcs: Tool = {
  kind: "gcs",
  fields: ["source", "destination", "content_type", "metadata", "endpoint", ...TIMEOUT_FIELDS],
  verbatim: ["metadata.*"],
  takesTokens: true,
  check: (fields) => [...needsOneOf(fields, ["source"]), ...needsOneOf(fields, ["destination"])],
  run: async (call) => (await import("./run.js")).runGcs(call),
};
