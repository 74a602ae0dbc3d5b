import { KeywardError } from "../../../core/errors.js";
import { type Json, type JsonObject, own } from "../../../core/json.js";
import type { Finding } from "../../../core/problems.js";
import { didYouMean } from "../../../core/suggest.js";
import { TIMEOUT_FIELDS, needsOneOf, refusal } from "../fields.js";
import type { Tool } from "../tool.js";
import type { GenerationAdapter } from "./adapter.js";
import { Family } from "./family.js";
import type { GenerationSettings, ModelSettings } from "./settings.js";

const MODEL_CREDENTIAL = "model";

/** Asks a model for an object of one of the host's families. Without an adapter it speaks the chat completions API. */
export function generate(settings: GenerationSettings, adapter?: GenerationAdapter): Tool {
  const loaded = new Map<string, Family>();

  const modelOf = ({ model }: JsonObject): ModelSettings | undefined => configured(settings.models, model ?? "default");

  function bindFamily(fields: JsonObject): Family | Finding {
    const { family: name, schema_ref: reference } = fields;
    const family = configured(settings.families, name);
    if (typeof name !== "string" || !family) return unknown("family", name, "families", settings.families);
    if (reference !== family.schema_ref) {
      const message = `The family \`${name}\` has the schema \`${family.schema_ref}\`, and this step does not name it.`;
      const hint = `Write \`schema_ref: ${family.schema_ref}\`, once the steps that read the result suit that schema.`;
      return { path: reference === undefined ? [] : ["schema_ref"], message, hint };
    }
    try {
      const bound = loaded.get(name) ?? new Family(name, family);
      loaded.set(name, bound);
      return bound;
    } catch (error) {
      if (!(error instanceof KeywardError)) throw error;
      return { path: ["family"], message: error.message, hint: error.hint };
    }
  }

  const unknownModel = ({ model }: JsonObject): Finding => unknown("model", model, "models", settings.models);

  return {
    kind: "generate",
    fields: ["prompt", "family", "schema_ref", "model", "max_attempts", ...TIMEOUT_FIELDS],
    programs: { prompt: "code" },
    impliedAuth(fields): Record<string, string> {
      const entry = modelOf(fields)?.auth;
      return entry === undefined ? {} : { [MODEL_CREDENTIAL]: entry };
    },
    check(fields) {
      const family = bindFamily(fields);
      return [
        ...needsOneOf(fields, ["prompt"]),
        ...(family instanceof Family ? [] : [family]),
        ...(modelOf(fields) ? [] : [unknownModel(fields)]),
      ];
    },
    async run(call) {
      const family = bindFamily(call.fields);
      if (!(family instanceof Family)) throw refusal(family);
      const model = modelOf(call.fields);
      if (!model) throw refusal(unknownModel(call.fields));
      const credential = call.credentials.get("auth") ?? call.credentials.get(MODEL_CREDENTIAL);
      const ask = adapter ?? (await import("./chat.js")).askChatApi;
      return (await import("./run.js")).runGeneration(call, { family, model, credential, ask });
    },
  };
}

function configured<T>(known: Readonly<Record<string, T>>, name: Json | undefined): T | undefined {
  return typeof name === "string" ? own(known, name) : undefined;
}

function unknown(field: string, name: Json | undefined, section: string, known: object): Finding {
  const names = Object.keys(known);
  const hint = `Write out one of the names under \`generation.${section}\` in the configuration: ${names.join(", ") || "there is none"}.`;
  if (typeof name !== "string") return { path: [], message: `This tool names no \`${field}\`.`, hint };
  return {
    path: [field],
    message: `The ${field} \`${name}\` is not configured.`,
    hint: didYouMean(name, names) ?? hint,
  };
}
