import type { CoreV1Event, V1Pod } from "@kubernetes/client-node";
import { type Failure, failure } from "../../machine/outcome.js";

/** Why a Job's pod is not running. One that is not `final` may pass, as when an autoscaler adds a node. */
export interface PendingReason {
  readonly failure: Failure;
  readonly final: boolean;
}

const IMAGE = ["IMAGE_PULL", "Check the image's name and tag, and the service account's `imagePullSecrets`."] as const;
const CREATION = ["POD_NOT_STARTED", "Check the image, and the step's `command` and `volume_mounts`."] as const;

/** By the reason that Kubernetes gives. */
const KNOWN = new Map<string | undefined, readonly [code: string, hint: string, final: boolean]>([
  ["InvalidImageName", [...IMAGE, true]],
  ["ErrImageNeverPull", [...IMAGE, true]],
  ["ImagePullBackOff", [...IMAGE, false]],
  ["ErrImagePull", [...IMAGE, false]],
  ["CreateContainerConfigError", [...CREATION, false]],
  ["CreateContainerError", [...CREATION, false]],
  [
    "Unschedulable",
    ["UNSCHEDULABLE", "Check `resources`, `node_selector` and `tolerations` against the nodes.", false],
  ],
  ["FailedMount", ["POD_NOT_STARTED", "Check that what `volumes` names exists in the namespace.", false]],
  ["FailedCreate", ["POD_REFUSED", "Check the namespace's quota, pod security level and service accounts.", false]],
]);

type Report = Pick<CoreV1Event, "reason" | "message">;

export function reportsOf({ status }: V1Pod): Report[] {
  const waiting = (status?.containerStatuses ?? []).flatMap(({ state }) => state?.waiting ?? []);
  return [...waiting, ...(status?.conditions ?? [])];
}

export function pendingReasonIn(reports: readonly Report[]): PendingReason | undefined {
  for (const { reason, message = "no details" } of reports) {
    const known = KNOWN.get(reason);
    if (!known) continue;
    const [code, hint, final] = known;
    const text = `The Job's pod cannot start (${String(reason)}): ${message.replace(/\.$/, "")}.`;
    return { failure: failure("unknown", code, text, hint), final };
  }
  return undefined;
}
