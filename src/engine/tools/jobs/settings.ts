import * as z from "zod";
import { isExposed } from "../../../core/loopback.js";
import { type SettingsContext, duration } from "../../../core/settings.js";
import { NAMESPACE, kubernetesDefaults, kubernetesSettings } from "../../../providers/k8s/settings.js";
import { address, pem } from "../../../providers/setting-types.js";

export type JobsSettings = NonNullable<z.output<ReturnType<typeof jobsSettings>>>;
export type NamespaceGrant = z.output<typeof grant>;

const names = z.array(z.string().min(1)).default([]);

const grant = z.strictObject({
  service_accounts: names.describe("Service accounts that a Job may run as. With none named, a pod gets no token."),
  config_maps: names.describe("ConfigMaps that a Job may mount."),
  volume_claims: names.describe("PersistentVolumeClaims that a Job may mount."),
});

const namespaces = z
  .record(z.string().regex(NAMESPACE, "must be a namespace's name"), grant.nullable())
  .refine((granted) => Object.keys(granted).length > 0, "must name a namespace")
  .transform((granted) => new Map(Object.entries(granted).map(([name, each]) => [name, each ?? grant.parse({})])))
  .describe("Where Jobs may run, and what they may use there. A step that names none gets the first.");

/** The value of the `jobs` key. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- the settings' type is inferred from it
export function jobsSettings(context: SettingsContext) {
  const { token, kubeconfig, context: kubeContext } = kubernetesSettings(context);
  return z
    .strictObject({
      server: address
        .refine((url) => !isExposed(url), "must be an https address")
        .describe("The API server. Default: the kubeconfig's, or the pod's own cluster."),
      ca: pem(context).describe("The authority that signed the API server's certificate: a file or PEM text."),
      token,
      kubeconfig,
      context: kubeContext,
    })
    .partial()
    .extend({
      namespaces,
      start_timeout: duration.prefault("2m").describe("How long a pod may wait for a node, a quota or a volume."),
    })
    .refine(({ server, kubeconfig, context }) => server === undefined || (kubeconfig ?? context) === undefined, {
      path: ["server"],
      error: "cannot be set together with `kubeconfig` or `context`",
      params: { hint: "Keep one of the two." },
    })
    .transform((written) => {
      // The variables that set up the secrets provider say nothing about where Jobs may run.
      const env = { ...context.env, NOETL_K8S_API_URL: undefined };
      const { kubeconfigs, variables, pod } = kubernetesDefaults({ ...context, env }, written);
      return { ...written, kubeconfigs, variables, pod };
    })
    .optional()
    .describe("The cluster for the `container` and `script` tools, which are unavailable without it.");
}
