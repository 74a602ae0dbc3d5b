import { parseConfig } from "../config/index.js";
import type { JsonObject } from "../core/json.js";
import { jsonSchemaFor } from "../engine/playbook/json-schema.js";
import { toolboxFor } from "./toolbox.js";

/** The JSON Schema that editors complete a playbook from. It covers the built-in kinds. */
export function playbookJsonSchema(): JsonObject {
  return jsonSchemaFor(toolboxFor(parseConfig({}, { env: {} })).kinds);
}
