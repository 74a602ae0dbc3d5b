import * as z from "zod";
import { type Json, type JsonObject, isObject, own } from "../../core/json.js";
import type { ToolCheck } from "./host.js";
import { playbookSchema, toolSchema } from "./schema.js";
import { COMMON_KEYS, ENGINE_FIELDS, fieldsBelow } from "./tool-fields.js";

/** Keys that have no effect, which `validate` explains better than an editor can. */
const TOLERATED_KEYS = ["assert", "sink", "output", "output_select"];

const OPTIONS = { target: "draft-7", io: "input", unrepresentable: "any" } as const;

/** The JSON Schema that editors complete a playbook from, in which each kind of tool has its own fields. */
export function jsonSchemaFor(kinds: ReadonlyMap<string, ToolCheck>): JsonObject {
  const tool = z.toJSONSchema(toolSchema, OPTIONS) as JsonObject;
  const described = tool.properties as JsonObject;
  const fieldsByKind = [...ENGINE_FIELDS, ...[...kinds].map(([kind, { fields }]) => [kind, fields] as const)];
  const byKind = fieldsByKind.flatMap(([kind, fields]) => {
    if (!fields) return [];
    const common = Object.fromEntries([...COMMON_KEYS, ...TOLERATED_KEYS].map((key) => [key, true]));
    const properties = { ...common, ...propertiesOf(fields, "", described) };
    const isKind = { properties: { kind: { const: kind } }, required: ["kind"] };
    return [{ if: isKind, then: { properties, additionalProperties: false } }];
  });
  const kind = { ...(described.kind as JsonObject), examples: [...fieldsByKind.map(([name]) => name), "workbook"] };
  const common = Object.entries(described).filter(([key]) => COMMON_KEYS.includes(key));
  const definition = {
    type: "object",
    properties: { ...Object.fromEntries(common), kind },
    required: ["kind"],
    allOf: byKind,
  };
  const playbook = z.toJSONSchema(playbookSchema.meta({ title: "keyward playbook" }), OPTIONS) as JsonObject;
  return { ...(referToTool(playbook) as JsonObject), definitions: { tool: definition } };
}

function propertiesOf(fields: readonly string[], prefix: string, described: JsonObject): JsonObject {
  const schemaOf = (name: string): Json => {
    const properties = propertiesOf(fields, `${prefix}${name}.`, {});
    return Object.keys(properties).length > 0
      ? { properties, additionalProperties: false }
      : (own(described, name) ?? {});
  };
  return Object.fromEntries(fieldsBelow(fields, prefix).map((name) => [name, schemaOf(name)]));
}

/** Replaces each copy of the tool's schema, which alone has the key `eval`. */
function referToTool(schema: Json): Json {
  if (Array.isArray(schema)) return schema.map(referToTool);
  if (!isObject(schema)) return schema;
  if (isObject(schema.properties) && "eval" in schema.properties) return { $ref: "#/definitions/tool" };
  return Object.fromEntries(Object.entries(schema).map(([key, item]) => [key, referToTool(item)]));
}
