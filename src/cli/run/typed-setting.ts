import { KeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, own, parseVerbatim, plainNumber } from "../../core/json.js";

const BOOLEANS: Readonly<Record<string, boolean>> = {
  ...{ true: true, yes: true, on: true, 1: true },
  ...{ false: false, no: false, off: false, 0: false },
};

/** The value of `--set KEY=TEXT`, in the type of the workload's default. Without a typed default, it is text. */
export function typedSetting(key: string, text: string, defaults: JsonObject): Json {
  const usual = own(defaults, key);
  if (typeof usual === "boolean") {
    return own(BOOLEANS, text.trim().toLowerCase()) ?? refuse(key, "a boolean", "Write true or false.");
  }
  if (isNumeric(usual)) {
    // As in YAML, leading zeros are kept, and so the value is text.
    if (/^0\d+$/.test(text)) return text;
    const number = parseVerbatim(
      text
        .trim()
        .replace(/^\+(?=\d)/, "")
        .replace(/^(-?)\./, "$10."),
    );
    const hint = "Write digits with no separator or unit, as in 1000 or 2.5. To give text, quote the default.";
    return isNumeric(number) ? (number as Json) : refuse(key, "a number", hint);
  }
  if (Array.isArray(usual)) {
    const list = parseVerbatim(text);
    return Array.isArray(list) ? list : refuse(key, "a list", `Write it as JSON: --set '${key}=["a", "b"]'.`);
  }
  if (isObject(usual)) {
    const object = parseVerbatim(text);
    return isObject(object) ? object : refuse(key, "a mapping", `Write it as JSON: --set '${key}={"a": 1}'.`);
  }
  const [parent = ""] = key.split(".");
  if (usual === undefined && ["workload", "ctx"].includes(parent) && key !== parent) {
    const hint = `Write --set ${key.slice(parent.length + 1)}=VALUE.`;
    throw new KeywardError("invalid_request", `--set names a key of the workload without \`${parent}.\`.`, hint);
  }
  if (usual === undefined && isObject(own(defaults, parent))) {
    const hint = `Give the whole mapping as JSON: --set '${parent}={...}'.`;
    throw new KeywardError("invalid_request", `--set ${key} cannot set one key of \`${parent}\`.`, hint);
  }
  return text;
}

function isNumeric(value: Json | undefined): boolean {
  return ["number", "bigint"].includes(typeof plainNumber(value));
}

/** The value is not quoted, as it may be a secret. */
function refuse(key: string, type: string, hint: string): never {
  throw new KeywardError("invalid_request", `--set ${key} must be ${type}, as the workload's default is.`, hint);
}
