import { KeywardError } from "../../../core/errors.js";
import type { Finding } from "../../../core/problems.js";
import { isTemplate } from "../../../template/index.js";
import { needsOfScript } from "../../../template/rhai/index.js";
import { TIMEOUT_FIELDS, needsOneOf } from "../fields.js";
import type { Tool } from "../tool.js";
import { GOOGLE_ENTRY, hostArities } from "./host.js";

const EXPRESSION = /\{\{[^{}]*\}\}/g;

/** Free code although its requests are admitted: a script can return a secret in a form that no later step would know. */
export const rhai: Tool = {
  kind: "rhai",
  fields: ["code", ...TIMEOUT_FIELDS],
  freeCode: true,
  programs: { code: "code" },
  impliedAuth: ({ code }): Record<string, string> =>
    typeof code === "string" && usesGoogleToken(code) ? { [GOOGLE_ENTRY]: GOOGLE_ENTRY } : {},
  check: (fields) => (typeof fields.code === "string" ? checkCode(fields.code) : needsOneOf(fields, ["code"])),
  run: async (call) => (await import("./run.js")).runRhai(call),
};

/** Each `{{ }}` is read as a number, which is a guess, so a finding in such code is only a warning. */
function checkCode(code: string): Finding[] {
  const guessed = code.replace(EXPRESSION, (expression) => `0${expression.slice(1).replace(/./g, " ")}`);
  if (isTemplate(guessed)) return [];
  try {
    needsOfScript(guessed, hostArities);
    return [];
  } catch (error) {
    if (!(error instanceof KeywardError)) throw error;
    const severity = guessed === code ? "error" : "warning";
    return [{ path: ["code"], severity, message: error.message, hint: error.hint }];
  }
}

function usesGoogleToken(code: string): boolean {
  try {
    return needsOfScript(code, hostArities).functions.includes("get_gcp_token");
  } catch {
    // `explain` asks before templates in the code are rendered.
    return code.includes("get_gcp_token(");
  }
}
