import { isObject, mapValues } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { ProviderFailure, garbled } from "../failure.js";
import type { Session, Target } from "../provider.js";
import { replyFailure } from "../runtime/http.js";
import type { KubernetesCluster } from "./cluster.js";
import { type ClusterLogin, connect } from "./connection.js";

export interface KubernetesTarget extends Target {
  readonly namespace: string;
  readonly name: string;
  readonly version: string | undefined;
}

export async function openSession(
  cluster: KubernetesCluster,
  login: ClusterLogin,
  loginSignal: AbortSignal,
): Promise<Session<KubernetesTarget>> {
  const connection = await connect(cluster, login, loginSignal);
  const { CoreV1Api } = connection.sdk;
  const api = (signal: AbortSignal): InstanceType<typeof CoreV1Api> =>
    new CoreV1Api(connection.configure(signal, replyFailure));

  return {
    expiresAt: connection.expiresAt,
    async read({ namespace, name, version }, signal) {
      const { metadata, data = {} } = await api(signal).readNamespacedSecret({ namespace, name });
      if (!metadata && Object.keys(data).length === 0) throw garbled();
      if (version !== undefined && version !== metadata?.resourceVersion) {
        const hint = "Kubernetes keeps no earlier versions. Name the current `resourceVersion`, or none.";
        throw new ProviderFailure("absent", `the secret is no longer at version ${version}`, { hint });
      }
      if (!isObject(data)) throw garbled();
      return { content: mapValues(data, decode), version: metadata?.resourceVersion };
    },
    check: (signal) => api(signal).getAPIResources(),
    close: () => connection.close(),
  };
}

function decode(base64: unknown): Secret {
  // The API server writes an empty value as null.
  const text = base64 ?? "";
  if (typeof text !== "string" || /[^\w+/=]/.test(text)) throw garbled();
  return new Secret(Buffer.from(text, "base64"));
}
