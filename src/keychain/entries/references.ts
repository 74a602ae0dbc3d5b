import { KeywardError, hasCode } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, own, plainNumber, textsIn } from "../../core/json.js";
import { renderText } from "../../template/index.js";
import type { RenderOptions, Scope } from "../../template/types.js";
import { MAX_NAME_LENGTH } from "./schema.js";
import { workloadReads } from "./templates.js";

/** The template is one expression, so the workload was meant to hold the whole reference. */
const WHOLE = /^\{\{(?:(?!\}\}).)*\}\}$/s;
/** One expression is everything before the version and the field. */
const WHOLE_NAME = /^\{\{(?:(?!\}\}).)*\}\}[?#][^{]*$/s;
const PLAIN_VARIABLE = /\{\{-?\s*[\w.]+\s*-?\}\}/g;

/** Providers whose names are paths. In the others a slash starts a key, a version, a vault or a namespace. */
const PATH_TYPES = ["vault", "aws"];

export function hasPathNames(providerType: string): boolean {
  return PATH_TYPES.includes(providerType);
}

/** Whether the workload can make the template name any secret of its provider. */
export function choosesWholeName(source: string): boolean {
  return WHOLE.test(source) || WHOLE_NAME.test(source);
}

export function scopeOf(workload: Readonly<JsonObject>): Scope {
  return { ...workload, workload };
}

/** A workload value can fill its place in a reference, and cannot change what stands around it. */
export function renderReference(
  source: string,
  workload: Readonly<JsonObject>,
  providerType: string,
  options: RenderOptions,
): string {
  const reference = renderFilled(source, workload, options);
  if (WHOLE.test(source)) return reference;
  const forbidden = WHOLE_NAME.test(source)
    ? /[#?&]/
    : hasPathNames(providerType)
      ? /[#?&:%\\]|(^|\/)\.\.?(\/|$)/
      : /[#?&:%\\/]|^\.\.?$/;
  for (const path of workloadReads(source)) {
    const addsVersion = (text: string): boolean => providerType === "gcp" && text.includes("/versions/");
    if (textsIn(valueAt(workload, path)).some((text) => forbidden.test(text) || addsVersion(text))) {
      throw new KeywardError(
        "invalid_reference",
        `\`${["workload", ...path].join(".")}\` holds a character that would change the form of the reference.`,
        "A value cannot add a field, a version, a query or a region, or leave its place in the path. Send a plain name.",
      );
    }
  }
  return reference;
}

/** The name of another entry or a stored credential. */
export function renderName(source: string, workload: Readonly<JsonObject>, options: RenderOptions): string {
  return checkName(renderFilled(source, workload, options).trim());
}

export function checkName(name: string): string {
  if (name.length > MAX_NAME_LENGTH) {
    throw new KeywardError("too_large", `The entry's name is longer than ${MAX_NAME_LENGTH} characters.`);
  }
  if (name === "" || /\p{Cc}/u.test(name)) {
    throw new KeywardError("invalid_reference", "The name is empty or holds a control character.", "Correct the name.");
  }
  return name;
}

/** An undefined or empty variable would read another secret, or a provider's default one. */
function renderFilled(source: string, workload: Readonly<JsonObject>, options: RenderOptions): string {
  const text = asReferenceError(() => renderText(source, scopeOf(workload), options));
  const unconditional = source.includes("{%") ? [] : (source.match(PLAIN_VARIABLE) ?? []);
  for (const path of unconditional.flatMap((variable) => workloadReads(variable))) {
    const value = valueAt(workload, path);
    if (value === "" || typeof plainNumber(value) === "object") {
      const message = `\`${["workload", ...path].join(".")}\` is empty, a list or a mapping.`;
      throw new KeywardError("invalid_reference", message, "Give it a name or a number.");
    }
  }
  return text;
}

function asReferenceError(work: () => string): string {
  try {
    return work();
  } catch (error) {
    if (!hasCode(error, "invalid_template")) throw error;
    throw new KeywardError("invalid_reference", error.message, error.hint);
  }
}

/** The value at the path, or the last one on the way that is not a mapping. */
function valueAt(workload: Readonly<JsonObject>, path: readonly string[]): Json | undefined {
  return path.reduce<Json | undefined>((value, key) => (isObject(value) ? own(value, key) : value), workload);
}
