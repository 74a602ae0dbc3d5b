import type { JsonObject } from "../../../core/json.js";
import type { Finding } from "../../../core/problems.js";
import { toolError } from "../errors.js";
import { TIMEOUT_FIELDS, nested } from "../fields.js";
import { SCRIPT_AUTH_PATH, SCRIPT_FIELDS } from "../scripts/source.js";
import type { Tool } from "../tool.js";
import { IN_THE_SPEC, checkContainer, checkScriptJob } from "./check.js";
import type { JobCluster } from "./cluster.js";
import type { JobsSettings } from "./settings.js";

const POD_FIELDS = [...IN_THE_SPEC, "env", "restart_policy", ...TIMEOUT_FIELDS];
const PUBLISHED = [...IN_THE_SPEC, "env.*.name"];

const UNAVAILABLE = {
  message: "This tool runs a Kubernetes Job, and the configuration offers no cluster for that.",
  hint: "Add `jobs: {namespaces: {<name>: {}}}` to the configuration; see docs/tools/container.md.",
};

/** `container` and `script`, which share one connection to the operator's cluster. */
export function jobKinds(settings: JobsSettings | undefined): Tool[] {
  let opened: Promise<JobCluster> | undefined;

  function cluster(): Promise<JobCluster> {
    if (!settings) throw toolError("schema", "UNAVAILABLE", UNAVAILABLE.message, UNAVAILABLE.hint);
    return (opened ??= import("./cluster.js").then(({ JobCluster }) => new JobCluster(settings)));
  }

  const checking =
    (check: typeof checkContainer) =>
    (fields: JsonObject): Finding[] =>
      settings ? check(fields, settings) : [{ path: [], ...UNAVAILABLE }];

  return [
    {
      kind: "container",
      fields: [...POD_FIELDS, "command", "args", "backoff_limit"],
      freeCode: true,
      programs: { command: "code", args: "code", env: "code" },
      published: PUBLISHED,
      check: checking(checkContainer),
      run: async (call) => (await import("./container.js")).runContainer(call, await cluster()),
    },
    {
      kind: "script",
      fields: [
        ...[...SCRIPT_FIELDS, ...TIMEOUT_FIELDS],
        ...nested("job", [...POD_FIELDS, "install_dependencies", "backoffLimit", "ttlSecondsAfterFinished"]),
      ],
      freeCode: true,
      programs: { script: "code", job: "code" },
      published: PUBLISHED.map((key) => `job.${key}`),
      authPaths: [SCRIPT_AUTH_PATH],
      check: checking(checkScriptJob),
      run: async (call) => (await import("./script.js")).runScript(call, await cluster()),
    },
  ];
}
