import * as z from "zod";
import type { Failure } from "../../machine/outcome.js";
import { ToolError } from "../errors.js";
import { parseFields, timeoutFields, timeoutOf } from "../fields.js";
import { type ToolHttpRequest, type ToolHttpResponse, sendRequest } from "../http/request.js";
import { statusFailure, textOf } from "../http/response.js";
import type { ToolCall } from "../tool.js";
import { SCRIPT_CREDENTIAL, type ScriptReference } from "./source.js";

const DEFAULT_TIMEOUT_MS = 30_000;

const schema = z.object(timeoutFields);

/** Sends the request for a script, which carries no credential but the source's own. */
export async function downloadScript(
  call: ToolCall,
  source: ScriptReference["source"],
  request: ToolHttpRequest,
  failureOf: (response: ToolHttpResponse) => Failure | undefined = statusFailure,
): Promise<string> {
  const timeoutMs = timeoutOf(parseFields(schema, source), DEFAULT_TIMEOUT_MS);
  const response = await sendRequest(call, { ...request, timeoutMs, only: [SCRIPT_CREDENTIAL] });
  const failed = failureOf(response);
  if (failed) throw new ToolError({ ...failed, message: `The script could not be fetched: ${failed.message}` });
  return textOf(response);
}
