import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { KeywardError, systemCode } from "../../core/errors.js";
import type { SecretSetting } from "../../core/settings.js";
import { missingSetting } from "../failure.js";
import { type Variables, fileSetting } from "../variables.js";
import { readContext } from "./kubeconfig.js";
import { type KubernetesSettings, POD_ACCOUNT, type AmbientClusters } from "./settings.js";

/** Where reads go. It is worked out without the SDK, which a reference must be routed without. */
export interface KubernetesCluster {
  readonly server: string;
  readonly namespace?: string;
  readonly token?: SecretSetting;
  readonly ca?: SecretSetting;
  readonly kubeconfig?: { readonly files: readonly string[]; readonly context: string };
  readonly variables?: Variables;
}

/** The cluster, or the reason why the settings lead to none. */
export function findCluster(settings: KubernetesSettings & AmbientClusters): KubernetesCluster | KeywardError {
  const { kubeconfig, kubeconfigs, variables, context, pod } = settings;
  const homeKubeconfig = variables?.inHome(".kube", "config");
  const server = settings.server ?? settings.endpoint;
  const chosenFiles = kubeconfig === undefined ? kubeconfigs : [kubeconfig];
  try {
    if (server !== undefined && kubeconfig === undefined) return { server, variables };
    if (pod && !chosenFiles && context === undefined) return podCluster({ ...pod, variables });
    const files = (chosenFiles ?? (homeKubeconfig ? [homeKubeconfig] : [])).filter((file) => existsSync(file));
    if (files.length > 0) {
      const found = readContext(files, context);
      return {
        server: found.server,
        namespace: found.namespace,
        kubeconfig: { files, context: found.name },
        variables,
      };
    }
    const message = chosenFiles
      ? `There is no kubeconfig at ${chosenFiles.join(" or ")}.`
      : "No cluster is configured.";
    return missingSetting(message, "Set KUBECONFIG, or the provider's `kubeconfig`, or its `server` and `token`.");
  } catch (error) {
    if (error instanceof KeywardError) return error;
    const message = `The cluster's settings cannot be read (${String(systemCode(error))}).`;
    return missingSetting(message, "Let keyward read the kubeconfig, or set the provider's `server` and `token`.");
  }
}

function podCluster(pod: KubernetesCluster): KubernetesCluster {
  const namespaceFile = join(POD_ACCOUNT, "namespace");
  const namespace = existsSync(namespaceFile) ? readFileSync(namespaceFile, "utf8").trim() : undefined;
  const caFile = join(POD_ACCOUNT, "ca.crt");
  return {
    ...pod,
    namespace: pod.variables?.text("POD_NAMESPACE") ?? namespace,
    ca: existsSync(caFile) ? fileSetting(caFile) : undefined,
  };
}
