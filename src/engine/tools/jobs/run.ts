import type { V1Job } from "@kubernetes/client-node";
import { KeywardError } from "../../../core/errors.js";
import type { Outcome } from "../../machine/outcome.js";
import { UNWANTED, withDeadline } from "../deadline.js";
import { ToolError } from "../errors.js";
import type { ToolCall } from "../tool.js";
import type { JobCluster } from "./cluster.js";
import { namespaceOf } from "./grants.js";
import { Job } from "./job.js";
import { type Contents, VARIABLE, contentsOf, jobManifest, jobNameOf } from "./manifests.js";
import { outcomeOf } from "./outcome.js";
import type { JobPlan } from "./plan.js";
import { JobWatch, jobDeleted } from "./watch.js";

/** Starts the call's Job, or finds the one that it started before an interruption, and waits for its end. */
export async function runJob(call: ToolCall, cluster: JobCluster, plan: JobPlan): Promise<Outcome> {
  const contents = contentsOf(call, plan);
  const namespace = namespaceOf(plan.pod.namespace, cluster.settings);
  const job = new Job(cluster, namespace, jobNameOf(call));
  const watch = new JobWatch(call, job, cluster.settings.start_timeout);
  try {
    await refuseOwnAccount(call, cluster, namespace, plan.pod.service_account ?? "default");
    const deadline = { signal: call.signal, ms: plan.timeoutMs, what: "The Job" };
    const ended = await withDeadline(deadline, async (signal) => {
      await start(call, job, plan, contents, signal);
      return watch.untilEnded(signal);
    });
    const outcome = await outcomeOf(call, job, ended);
    // Until then a resume needs the Job to learn the outcome, and its Secret to mask the log.
    call.afterJournal(async () => {
      await job.deleteSecret(ended.state);
      await job.set("ttlSecondsAfterFinished", plan.keepSeconds);
    });
    return outcome;
  } catch (error) {
    const willResume = call.signal.aborted && call.signal.reason !== UNWANTED;
    if (!willResume) await remove(call, job);
    throw watch.withCause(error);
  }
}

/** Even without a token, a cloud hands a pod the identity that is bound to its service account. */
async function refuseOwnAccount(call: ToolCall, cluster: JobCluster, namespace: string, name: string): Promise<void> {
  if ((await cluster.user(call.signal)) !== `system:serviceaccount:${namespace}:${name}`) return;
  throw new KeywardError(
    "forbidden",
    `A Job may not run as \`${name}\` in \`${namespace}\`, which is keyward's own service account.`,
    "Give Jobs a namespace and service accounts of their own.",
  );
}

async function start(call: ToolCall, job: Job, plan: JobPlan, contents: Contents, signal: AbortSignal): Promise<void> {
  const found = await job.read(signal);
  const state = found ?? (await job.create(jobManifest(call, plan, contents))) ?? (await job.read(signal));
  if (!state) throw jobDeleted(job);
  job.seen = true;
  call.emit(found ? "job.found" : "job.created", { job_name: job.name, namespace: job.namespace });
  const isWaiting = state.spec?.suspend === true;
  const isFresh = isWaiting && (await job.createSecret(state, contents));
  if (!isFresh) await concealEarlier(call, job, state, contents, signal);
  signal.throwIfAborted();
  if (isWaiting) await job.set("suspend", false);
}

/** A token that was minted or rotated since the Job started is not the one that its log may hold. */
async function concealEarlier(
  call: ToolCall,
  job: Job,
  state: V1Job,
  contents: Contents,
  signal: AbortSignal,
): Promise<void> {
  for (const [key, value] of await job.readSecret(state, signal)) {
    if (key.startsWith(VARIABLE) && value !== contents[key]) call.conceal(value);
  }
}

async function remove(call: ToolCall, job: Job): Promise<void> {
  try {
    await job.delete();
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    if (!job.seen) return;
    call.emit("warning", {
      message: `The Job ${job.name} may still run, until its deadline. ${error.message}`,
      hint: `Run \`kubectl delete job -n ${job.namespace} ${job.name}\`.`,
    });
  }
}
