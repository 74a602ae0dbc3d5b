import { ifValid } from "../../../core/errors.js";
import { type Json, type JsonObject, isObject, stringifyJson } from "../../../core/json.js";
import type { Finding } from "../../../core/problems.js";
import { isTemplate, needsOf } from "../../../template/index.js";
import { readsKeychain } from "../../playbook/templates.js";
import { needsOneOf } from "../fields.js";
import { checkScript } from "../scripts/index.js";
import { refusalsOf } from "./grants.js";
import type { JobsSettings } from "./settings.js";

/** These go into the Job's spec, which anyone who may list Jobs can read. */
export const IN_THE_SPEC = [
  "image",
  "namespace",
  "service_account",
  "resources",
  "node_selector",
  "tolerations",
  "volumes",
  "volume_mounts",
];

export function checkContainer(fields: JsonObject, settings: JobsSettings): Finding[] {
  return [...needsOneOf(fields, ["image"]), ...checkPod(fields, settings), ...unexpanded(fields)];
}

export function checkScriptJob(fields: JsonObject, settings: JobsSettings): Finding[] {
  const ofPod = isObject(fields.job) ? checkPod(fields.job, settings) : [];
  return [
    ...needsOneOf(fields, ["script"]),
    ...checkScript(fields),
    ...ofPod.map((finding) => ({ ...finding, path: ["job", ...finding.path] })),
  ];
}

function checkPod(fields: JsonObject, settings: JobsSettings): Finding[] {
  const exposed = IN_THE_SPEC.filter((key) => namesSecret(fields[key] ?? null)).map((key) => ({
    path: [key],
    message: `\`${key}\` reads the keychain, and is written into the Job's spec for anyone to read.`,
    hint: "Pass a secret under `auth` or `env`.",
  }));
  return [...exposed, ...refusalsOf(fields, settings, isTemplate)];
}

function namesSecret(value: Json): boolean {
  // A malformed template has a finding of its own.
  return ifValid(() => readsKeychain(needsOf(value))) ?? false;
}

function unexpanded(fields: JsonObject): Finding[] {
  return ["command", "args"].flatMap((key) => {
    const name = /\$\(([A-Z][A-Z\d_]*)\)/.exec(stringifyJson(fields[key] ?? null))?.[1];
    if (name === undefined) return [];
    const message = `\`$(${name})\` is not replaced by a variable here: arguments arrive exactly as they are.`;
    return [{ severity: "warning", path: [key], message, hint: `Run the command through \`sh -c\`, with "$${name}".` }];
  });
}
