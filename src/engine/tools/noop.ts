import type { Tool } from "./tool.js";

export const noop: Tool = {
  kind: "noop",
  fields: ["result", "message"],
  run: ({ fields }) =>
    Promise.resolve({ status: "success", data: fields.result ?? { status: "ok", message: fields.message ?? "noop" } }),
};
