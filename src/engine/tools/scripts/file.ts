import { decodeText } from "../charset.js";
import { toolError } from "../errors.js";
import { readSandboxedFile } from "../sandboxed-file.js";
import type { ToolCall } from "../tool.js";
import type { ScriptReference } from "./source.js";

export async function readScriptFile(call: ToolCall, { uri, source }: ScriptReference): Promise<string> {
  const path = (typeof source.path === "string" ? source.path : uri).replace(/^file:\/\//, "");
  const text = decodeText(await readSandboxedFile(call, path, "script"));
  if (text !== undefined) return text;
  throw toolError("parse", "BAD_ENCODING", `The script ${path} is not UTF-8 text.`, "Save it as UTF-8.");
}
