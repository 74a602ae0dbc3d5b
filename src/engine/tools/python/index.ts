import { type JsonObject, isObject } from "../../../core/json.js";
import type { Finding } from "../../../core/problems.js";
import type { Environment } from "../../../core/settings.js";
import { TIMEOUT_FIELDS, needsOneOf, nested } from "../fields.js";
import { checkScript } from "../scripts/index.js";
import { SCRIPT_AUTH_PATH, SCRIPT_FIELDS } from "../scripts/source.js";
import type { Tool } from "../tool.js";
import type { PythonInterpreter } from "./interpreter.js";

/** `command` is the operator's interpreter, which is looked up once, in keyward's own environment. */
export function python(command: string, env: Environment): Tool {
  let found: Promise<PythonInterpreter> | undefined;
  const interpreter = (): Promise<PythonInterpreter> =>
    (found ??= import("./interpreter.js")
      .then(({ findInterpreter }) => findInterpreter(command, env))
      .catch((error: unknown) => {
        found = undefined;
        throw error;
      }));

  return {
    kind: "python",
    fields: [
      ...["code", "code_b64", "code_base64", "libs", "env", "cwd", "python", ...SCRIPT_FIELDS, ...TIMEOUT_FIELDS],
      ...nested("deps", ["sys_path", "venv_path", "packages"]),
    ],
    verbatim: ["env.*"],
    freeCode: true,
    sandboxed: true,
    programs: { code: "code", code_b64: "code", code_base64: "code", script: "code" },
    authPaths: [SCRIPT_AUTH_PATH],
    check: (fields) => [...checkScript(fields), ...warningsOf(fields)],
    run: async (call) => (await import("./run.js")).runPython(call, interpreter),
  };
}

function warningsOf(fields: JsonObject): Finding[] {
  const findings = needsOneOf(fields, ["code", "script", "code_b64", "code_base64"]);
  if (fields.python !== undefined) {
    const message = "A playbook cannot choose the interpreter, so `python` has no effect.";
    findings.push({ path: ["python"], message, hint: "Set `engine.python` in the configuration." });
  }
  if (isObject(fields.deps) && fields.deps.packages !== undefined) {
    const hint = "Install them for the interpreter that `engine.python` names.";
    findings.push({ path: ["deps", "packages"], message: "keyward never installs packages.", hint });
  }
  return findings.map((finding) => ({ ...finding, severity: "warning" }));
}
