import { isObject } from "../../../core/json.js";
import { TIMEOUT_FIELDS, isUnrendered, nested } from "../fields.js";
import type { Tool } from "../tool.js";

export const wasm: Tool = {
  kind: "wasm",
  fields: [...nested("plugin", ["path", "version", "entry"]), ...TIMEOUT_FIELDS],
  freeCode: true,
  check({ plugin }) {
    if (isObject(plugin) ? typeof plugin.path === "string" : isUnrendered(plugin)) return [];
    const path = plugin === undefined ? [] : ["plugin"];
    return [{ path, message: "This tool has no `plugin.path`.", hint: "Write `plugin: { path: module.wasm }`." }];
  },
  run: async (call) => (await import("./run.js")).runWasm(call),
};
