import type * as z from "zod";
import type { Finding } from "../../core/problems.js";
import { didYouMean } from "../../core/suggest.js";
import type { PlaybookHost } from "./host.js";
import type { Placed } from "./parse-context.js";
import type { executorSchema } from "./schema.js";
import { placeEach } from "./written-tool.js";

const RUNTIME_VERSION = "noetl-runtime/1";
export const ENGINE_KINDS = ["playbook", "playbooks", "workbook", "iterator", "task_sequence", "secrets"];

/** NoETL's names for what the engine does. `ai_meta` asks only that a playbook's notes for models be accepted. */
const ENGINE_FEATURES = [
  "case_v1",
  "case_v2",
  "loop_v1",
  "loop_v2",
  "vars_v1",
  "vars_v2",
  "jinja2",
  "event_sourcing",
  "result_storage",
  "ai_meta",
];

/** Compares all that a playbook asks for, in `executor` or by using a kind, with what the host has. */
export function checkCapabilities(
  executor: z.infer<typeof executorSchema>,
  usedKinds: readonly Placed<string>[],
  host: PlaybookHost,
): Finding[] {
  const { profile, version, requires } = executor;
  const kinds = [...placeEach(requires?.tools ?? [], ["executor", "requires", "tools"]), ...usedKinds];
  const features = placeEach(requires?.features ?? [], ["executor", "requires", "features"]);
  const findings = [
    ...lacking("tool kind", kinds, [...ENGINE_KINDS, ...host.kinds.keys()]),
    ...lacking("feature", features, ENGINE_FEATURES),
  ];

  if (profile === "distributed" && host.profile === "local") {
    const hint = "Run it on the Temporal driver, or set the profile to `auto`.";
    findings.push({ path: ["executor", "profile"], message: "The playbook needs a distributed runtime.", hint });
  } else if (profile && !["auto", "local", "distributed"].includes(profile)) {
    findings.push(unknownSetting("profile", "Use `auto`, `local` or `distributed`."));
  }
  if (version && version !== RUNTIME_VERSION) findings.push(unknownSetting("version", `Use \`${RUNTIME_VERSION}\`.`));
  return findings;
}

function lacking(what: string, wanted: readonly Placed<string>[], offered: readonly string[]): Finding[] {
  return wanted
    .filter(({ value }) => !offered.includes(value))
    .map(({ value, path }) => ({
      path,
      message: `This runtime has no ${what} \`${value}\`.`,
      hint: didYouMean(value, offered) ?? `It has: ${offered.toSorted().join(", ")}.`,
    }));
}

function unknownSetting(key: string, hint: string): Finding {
  return { path: ["executor", key], severity: "warning", message: `keyward does not know this executor ${key}.`, hint };
}
