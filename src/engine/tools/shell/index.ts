import { TIMEOUT_FIELDS, needsOneOf } from "../fields.js";
import type { Tool } from "../tool.js";

export const shell: Tool = {
  kind: "shell",
  fields: ["command", "cmds", "cmd", "shell", "cwd", "env", "capture", ...TIMEOUT_FIELDS],
  verbatim: ["env.*"],
  freeCode: true,
  sandboxed: true,
  programs: { command: "shell", cmds: "shell", cmd: "shell" },
  check: (fields) => needsOneOf(fields, ["command", "cmds", "cmd"]),
  run: async (call) => (await import("./run.js")).runShell(call),
};
