import { resolve } from "node:path";
import { captureReply } from "./child-output.js";
import { untilSettled } from "./deadline.js";
import { configError, toolError } from "./errors.js";
import type { ToolCall } from "./tool.js";

const PRINT_FIRST_FILE = 'while IFS= read -r path; do [ -f "$path" ] && exec cat -- "$path"; done; exit 1';

/** A child reads the file, so that a playbook can name only what its sandbox shows. */
export async function readSandboxedFile(
  call: ToolCall,
  path: string,
  what: "file" | "script" | "module",
): Promise<Buffer> {
  if (!/^[^\n\0]+$/.test(path)) throw configError("The file's path is empty or spans lines.", "Name one file.");
  const sandbox = await call.workspace.sandbox();
  const child = sandbox.launch(["/bin/sh", "-c", PRINT_FIRST_FILE]);
  const content = captureReply(call, "The file", child, child.stdout);
  child.stderr.resume();
  child.stdin.end(sandbox.scriptDirectories.map((directory) => `${resolve(directory, path)}\n`).join(""));
  const status = await untilSettled(call.signal, () => child.kill(), child.ended);
  call.signal.throwIfAborted();
  const bytes = content.bytes();
  if (status === 0) return bytes;
  throw toolError(
    "not_found",
    `${what.toUpperCase()}_NOT_FOUND`,
    `This execution can read no ${what} at ${path}.`,
    "Put it beside the playbook or under the current directory, or offer it with `--expose` or `engine.sandbox_paths`.",
  );
}
