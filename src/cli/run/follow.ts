import type { ExecutionResult } from "../../engine/drivers/engine-types.js";
import { exitStatus } from "../failure.js";
import { onSignals } from "../signals.js";
import type { RunsTarget } from "../target/types.js";
import { remark } from "../terminal.js";
import { Progress } from "./progress.js";
import { exitStatusOf, printResult } from "./result.js";

/**
 * Shows the executions that `begin` starts until they end, then prints them and sets the exit status.
 * Ctrl-C cancels them. Any other request to stop leaves them to be resumed.
 */
export async function follow(
  runs: RunsTarget,
  begin: () => Promise<string[]>,
  json: boolean | undefined,
): Promise<void> {
  const progress = new Progress();
  const unsubscribe = runs.subscribe(progress);
  const ids = await begin();
  const results = await untilEndedOrStopped(runs, ids).finally(() => {
    unsubscribe();
    progress.close();
  });
  if (!results) {
    const next = runs.isRemote
      ? "It goes on at the server: see `keyward executions show"
      : "Go on with `keyward resume";
    for (const id of ids) remark(`Stopped. ${next} ${id}\`.`);
    process.exitCode = exitStatus.failed;
    return;
  }
  for (const result of results) {
    await printResult(result, json);
    const id = result.execution_id;
    if (result.status === "FAILED" && !json) remark(`See \`keyward logs ${id}\`. Go on with \`keyward retry ${id}\`.`);
  }
  process.exitCode = Math.max(exitStatus.done, ...results.map(exitStatusOf));
}

function untilEndedOrStopped(runs: RunsTarget, ids: readonly string[]): Promise<ExecutionResult[] | undefined> {
  return new Promise((resolve, reject) => {
    const stopListening = onSignals(["SIGINT", "SIGTERM", "SIGHUP"], (signal) => {
      // A second signal ends the process at once.
      stopListening();
      if (signal !== "SIGINT") resolve(undefined);
      // One that has just ended cannot be cancelled, and needs nothing more.
      else void Promise.allSettled(ids.map((id) => runs.cancel(id, "Interrupted from the terminal.")));
    });
    Promise.all(ids.map((id) => runs.result(id)))
      .finally(stopListening)
      .then(resolve, reject);
  });
}
