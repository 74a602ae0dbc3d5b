import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { KeywardError, systemCode } from "../../core/errors.js";
import type { SecretSetting } from "../../core/settings.js";
import { parseYaml } from "../../core/yaml.js";
import { missingSetting } from "../failure.js";
import { certificateFile } from "../setting-types.js";
import { type KubernetesSettings, POD_ACCOUNT, type AmbientClusters } from "./settings.js";

/** Where reads go. It is worked out without the SDK, which a reference must be routed without. */
export interface KubernetesCluster {
  readonly server: string;
  readonly namespace?: string;
  readonly token?: SecretSetting;
  readonly ca?: SecretSetting;
  readonly kubeconfig?: { readonly files: readonly string[]; readonly context: string };
}

const named = <Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>[] | null | undefined> => z.array(z.object(shape)).nullish();

const kubeconfigSchema = z.object({
  "current-context": z.string().nullish(),
  clusters: named({ name: z.string(), cluster: z.object({ server: z.string().optional() }) }),
  contexts: named({ name: z.string(), context: z.object({ cluster: z.string(), namespace: z.string().nullish() }) }),
});

/** The cluster, or the reason why the settings lead to none. */
export function findCluster(settings: KubernetesSettings & AmbientClusters): KubernetesCluster | KeywardError {
  const { kubeconfig, kubeconfigs, homeKubeconfig, context, pod } = settings;
  const server = settings.server ?? settings.endpoint;
  const chosenFiles = kubeconfig === undefined ? kubeconfigs : [kubeconfig];
  try {
    if (server !== undefined && kubeconfig === undefined) return { server };
    if (pod && !chosenFiles && context === undefined) return podCluster(pod);
    const files = (chosenFiles ?? (homeKubeconfig ? [homeKubeconfig] : [])).filter((file) => existsSync(file));
    if (files.length > 0) return kubeconfigCluster(files, context);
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
  return { ...pod, namespace, ca: existsSync(caFile) ? certificateFile(caFile) : undefined };
}

/** As for kubectl, the first file that defines a name wins. */
function kubeconfigCluster(files: readonly string[], wanted: string | undefined): KubernetesCluster {
  const configs = files.map(readKubeconfig);
  const name = wanted ?? configs.map((config) => config["current-context"]).find(Boolean) ?? "";
  const contexts = configs.flatMap((config) => config.contexts ?? []);
  const context = contexts.find((each) => each.name === name)?.context;
  const cluster = configs.flatMap((config) => config.clusters ?? []).find((each) => each.name === context?.cluster);
  if (!context || !cluster?.cluster.server) {
    throw missingSetting(
      `The kubeconfig has no ${name ? `context \`${name}\`` : "current context"} with a server.`,
      `Set the provider's \`context\` to one of: ${contexts.map((each) => each.name).join(", ") || "none"}.`,
    );
  }
  const server = cluster.cluster.server.replace(/\/$/, "");
  return { server, namespace: context.namespace || undefined, kubeconfig: { files, context: name } };
}

function readKubeconfig(file: string): z.output<typeof kubeconfigSchema> {
  const { value, problems } = parseYaml(readFileSync(file, "utf8"), file);
  const config = kubeconfigSchema.safeParse(value ?? {});
  if (config.success && problems.length === 0) return config.data;
  throw missingSetting(`${file} is not a kubeconfig.`, "Check it with `kubectl config view`.");
}
