import { TIMEOUT_FIELDS, needsOneOf, takesOneOf } from "../fields.js";
import type { Tool } from "../tool.js";

export const REQUEST_FIELDS = [
  ...["url", "endpoint", "method", "headers", "params", "json", "form", "files", "data", "payload", "body"],
  ...["verify_ssl", "verify", "follow_redirects", ...TIMEOUT_FIELDS],
];
export const VERBATIM_REQUEST_FIELDS = [
  "json",
  "data",
  "payload",
  "body",
  "headers.*",
  "params.*",
  "form.*",
  "files.*",
];

export const http: Tool = {
  kind: "http",
  fields: [...REQUEST_FIELDS, "response_type"],
  verbatim: VERBATIM_REQUEST_FIELDS,
  check: (fields) => [
    ...needsOneOf(fields, ["url", "endpoint"]),
    ...takesOneOf(fields, ["url", "endpoint"]),
    ...takesOneOf(fields, ["json", "form", "payload", "body"]),
  ],
  run: async (call) => (await import("./run.js")).runHttp(call),
};

/** Posts a result to the service that is waiting for it. */
export const gateway: Tool = {
  kind: "gateway",
  fields: [...REQUEST_FIELDS, "response_type", "request_id", "status"],
  verbatim: ["headers.*", "params.*"],
  check: (fields) => needsOneOf(fields, ["url", "endpoint"]),
  run(call) {
    const given = { ...call.input, ...call.fields };
    const json = {
      request_id: given.request_id ?? call.executionId,
      status: given.status ?? "success",
      data: given.data ?? null,
    };
    return http.run({ ...call, fields: { ...call.fields, method: "POST", data: null, json } });
  },
};
