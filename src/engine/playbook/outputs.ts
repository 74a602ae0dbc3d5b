import { type Json, isObject } from "../../core/json.js";
import { isPlainPath } from "../../core/path-globs.js";
import type { ParseContext } from "./parse-context.js";
import { playbookSchema } from "./schema.js";

const MOST_GLOBS = 100;
const LONGEST_GLOB = 1_000;

/** The top-level `outputs`, without a leading `./` or a trailing `/`. */
export function readOutputs(context: ParseContext, written: Json | undefined): string[] {
  if (isObject(written) || (Array.isArray(written) && written.length > 0 && written.every(isObject))) {
    context.ignoredKey(["outputs"], "To keep files, write a list of globs, such as `[reports/*.csv]`.");
    return [];
  }
  const globs = [context.shape(playbookSchema.shape.outputs, written, ["outputs"]) ?? []].flat();
  if (globs.length > MOST_GLOBS) {
    context.error(["outputs"], `\`outputs\` has more than ${MOST_GLOBS} globs.`, "Name their directory instead.");
    return [];
  }
  return globs.map((text, index) => {
    const glob = text.trim().replace(/^\.\/|\/$/g, "");
    const fault = faultIn(glob);
    if (fault) context.error(typeof written === "string" ? ["outputs"] : ["outputs", index], ...fault);
    return glob;
  });
}

function faultIn(glob: string): [message: string, hint: string] | undefined {
  if (glob.length > LONGEST_GLOB) return [`An output is longer than ${LONGEST_GLOB} characters.`, "Use a wildcard."];
  if (/\{[{%]/.test(glob)) return ["An output cannot be a template.", "Write `*` for the part that varies."];
  if (!isPlainPath(glob) || glob.startsWith("~")) {
    return [
      "An output must lie under the directory where steps start.",
      "Write a relative path with forward slashes and no `..`, such as `reports/*.csv`.",
    ];
  }
  if (/[?[{]|^!|[^/]\*\*|\*\*[^/]/.test(glob)) {
    return [
      "An output's only wildcards are `*` within a name and `**` as a whole name.",
      "Write one glob for each choice, such as `**/*.csv` and `**/*.json`.",
    ];
  }
  return undefined;
}
