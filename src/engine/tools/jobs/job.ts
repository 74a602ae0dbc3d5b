import type { CoreV1Event, V1Job, V1Pod } from "@kubernetes/client-node";
import { type JobCluster, unless } from "./cluster.js";
import { CONTAINER, type Contents, secretManifest, secretNameOf } from "./manifests.js";

/** The requests about one Job. Those that change something take no signal, so that their order is certain. */
export class Job {
  /** It is known to exist, so a failure to delete it gets a warning. */
  seen = false;
  readonly #id: { readonly namespace: string; readonly name: string };

  constructor(
    private readonly cluster: JobCluster,
    readonly namespace: string,
    readonly name: string,
  ) {
    this.#id = { namespace, name };
  }

  read(signal: AbortSignal): Promise<V1Job | undefined> {
    return this.cluster
      .request("show the Job", ({ batch }) => batch.readNamespacedJob(this.#id), { signal })
      .catch(unless(404));
  }

  /** Undefined when it exists already. */
  create(body: V1Job): Promise<V1Job | undefined> {
    const { namespace } = this;
    return this.cluster
      .change("create the Job", ({ batch }) => batch.createNamespacedJob({ namespace, body }))
      .catch(unless("AlreadyExists"));
  }

  async set(field: "suspend" | "ttlSecondsAfterFinished", value: boolean | number): Promise<void> {
    const body = [{ op: "add", path: `/spec/${field}`, value }];
    await this.cluster.change("change the Job", ({ batch }) => batch.patchNamespacedJob({ ...this.#id, body }));
  }

  /** Its pods and its Secret go with it. */
  async delete(): Promise<void> {
    const target = { ...this.#id, propagationPolicy: "Background" };
    await this.cluster.change("delete the Job", ({ batch }) => batch.deleteNamespacedJob(target)).catch(unless(404));
  }

  /** False when it exists already. */
  async createSecret(owner: V1Job, contents: Contents): Promise<boolean> {
    const secret = { namespace: this.namespace, body: secretManifest(owner, contents) };
    const created = await this.cluster
      .change("create the Job's Secret", ({ core }) => core.createNamespacedSecret(secret), { confidential: true })
      .catch(unless("AlreadyExists"));
    return created !== undefined;
  }

  async readSecret(owner: V1Job, signal: AbortSignal): Promise<[key: string, value: string][]> {
    const target = { namespace: this.namespace, name: secretNameOf(owner) };
    const secret = await this.cluster
      .request("show the Job's Secret", ({ core }) => core.readNamespacedSecret(target), { signal })
      .catch(unless(404));
    const data = Object.entries<string | null>(secret?.data ?? {});
    return data.map(([key, value]) => [key, Buffer.from(value ?? "", "base64").toString()]);
  }

  async deleteSecret(owner: V1Job): Promise<void> {
    const target = { namespace: this.namespace, name: secretNameOf(owner) };
    await this.cluster
      .request("delete the Job's Secret", ({ core }) => core.deleteNamespacedSecret(target))
      .catch(unless(404));
  }

  async newestPod({ metadata }: V1Job, signal: AbortSignal): Promise<V1Pod | undefined> {
    const labelSelector = `batch.kubernetes.io/controller-uid=${metadata?.uid ?? ""}`;
    const query = { namespace: this.namespace, labelSelector };
    const pods = await this.cluster.request("list pods", ({ core }) => core.listNamespacedPod(query), { signal });
    const born = (pod: V1Pod): number => pod.metadata?.creationTimestamp?.getTime() ?? 0;
    // Times are whole seconds, and of two pods in one second it is the earlier that failed.
    const failed = (pod: V1Pod): number => Number(pod.status?.phase === "Failed");
    return pods.items.toSorted((a, b) => born(b) - born(a) || failed(a) - failed(b))[0];
  }

  async latestEvent({ metadata }: V1Job | V1Pod, signal: AbortSignal): Promise<CoreV1Event | undefined> {
    const query = { namespace: this.namespace, fieldSelector: `involvedObject.uid=${metadata?.uid ?? ""}` };
    const events = await this.cluster.request("list events", ({ core }) => core.listNamespacedEvent(query), { signal });
    const time = ({ lastTimestamp }: CoreV1Event): number => lastTimestamp?.getTime() ?? 0;
    return events.items.toSorted((a, b) => time(a) - time(b)).at(-1);
  }

  log({ metadata }: V1Pod, bounds: { tailLines: number; limitBytes: number }, signal: AbortSignal): Promise<string> {
    const query = { namespace: this.namespace, name: metadata?.name ?? "", container: CONTAINER, ...bounds };
    return this.cluster.request("show the pod's log", ({ core }) => core.readNamespacedPodLog(query), { signal });
  }
}
