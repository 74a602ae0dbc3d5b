// Runs in Temporal's workflow sandbox, which has no I/O and replays from the history. The build bundles it apart.
import { CancellationScope, continueAsNew, defineSignal, setHandler } from "@temporalio/workflow";
import { renameKey, upgradeState } from "../../../machine/upgrade.js";
import { CANCEL, CHILD_ENDED, type Packed, type WorkflowInput, pack, unpack } from "../protocol.js";
import { WorkflowRun } from "./run.js";

export async function playbook(packed: Packed<WorkflowInput>): Promise<void> {
  const { cancelRequested } = CancellationScope.current();
  // A cancel from Temporal's own tools goes through the machine too, so that the store hears of it.
  await CancellationScope.nonCancellable(async () => {
    const input = renameKey(unpack(packed), "terms", "settings");
    const settings = renameKey(input.settings, "sitesWithFiles", "tasksWithFiles");
    const run = new WorkflowRun({ ...input, settings, state: upgradeState(input.state) });
    setHandler(defineSignal<[string]>(CANCEL), (reason) => run.cancel(reason));
    setHandler(defineSignal<[string]>(CHILD_ENDED), (id) => run.childEnded(id));
    cancelRequested.catch(() => run.cancel("The workflow was cancelled in Temporal."));
    await run.drive((next) => continueAsNew<typeof playbook>(pack(next)));
  });
}
