import type { Finding } from "../../../core/problems.js";
import { checkChoice } from "../choices.js";
import { TIMEOUT_FIELDS, needsPackages, requirePackages } from "../fields.js";
import type { Tool } from "../tool.js";
import { NATS_PACKAGES, OPERATIONS } from "./fields.js";

const TTL_HAS_NO_EFFECT: Finding = {
  path: ["ttl"],
  severity: "warning",
  message: "`ttl` has no effect: a key lasts as long as its bucket allows.",
  hint: "Remove it, and set the time to live on the bucket.",
};

export const nats: Tool = {
  kind: "nats",
  fields: [
    ...["operation", "url", "user", "password", "token", "bucket", "key", "value", "ttl", "pattern", "name", "data"],
    ...["encoding", "description", "subject", "headers", "stream", "seq", "last", "consumer", "batch", "timeout_ms"],
    ...["ack", ...TIMEOUT_FIELDS],
  ],
  verbatim: ["value", "data", "description", "headers.*"],
  check: (fields) => [
    ...checkChoice(fields, "operation", OPERATIONS),
    ...needsPackages("NATS", NATS_PACKAGES),
    ...(fields.ttl === undefined ? [] : [TTL_HAS_NO_EFFECT]),
  ],
  async run(call) {
    requirePackages("NATS", NATS_PACKAGES);
    return (await import("./run.js")).runNats(call);
  },
};
