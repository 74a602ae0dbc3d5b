import type { JsonObject } from "../../../core/json.js";
import { TIMEOUT_FIELDS, nested } from "../fields.js";
import type { ToolCall } from "../tool.js";

export interface ScriptReference {
  readonly uri: string;
  /** The fields under `script.source`. Its credential is the call's under `SCRIPT_CREDENTIAL`. */
  readonly source: JsonObject;
}

/** Fetches a script's text from one kind of place. */
export type ScriptSource = (call: ToolCall, script: ScriptReference) => Promise<string>;

export const SCRIPT_AUTH_PATH = ["script", "source", "auth"] as const;
export const SCRIPT_CREDENTIAL = SCRIPT_AUTH_PATH.join(".");

export const SCRIPT_FIELDS = nested("script", [
  "uri",
  ...nested("source", ["type", "auth", "code", "path", "endpoint", "method", "headers", "region", ...TIMEOUT_FIELDS]),
]);
