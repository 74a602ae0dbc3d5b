import { TIMEOUT_FIELDS, needsOneOf, takesOneOf } from "../fields.js";
import type { Tool } from "../tool.js";

const COMMAND_FIELDS = ["command", "cmds", "cmd"] as const;

export const shell: Tool = {
  kind: "shell",
  fields: ["command", "cmds", "cmd", "shell", "cwd", "env", "capture", ...TIMEOUT_FIELDS],
  verbatim: ["env.*"],
  freeCode: true,
  sandboxed: true,
  programs: { command: "shell", cmds: "shell", cmd: "shell" },
  check: (fields) => [...needsOneOf(fields, COMMAND_FIELDS), ...takesOneOf(fields, COMMAND_FIELDS)],
  run: async (call) => (await import("./run.js")).runShell(call),
};
