import { dirname, resolve } from "node:path";
import type { Identity } from "../../../core/caller.js";
import { distinct } from "../../../core/collections.js";
import { KeywardError } from "../../../core/errors.js";
import { newId } from "../../../core/ids.js";
import type { JsonObject } from "../../../core/json.js";
import type { ExecutionRow } from "../../../store/engine/executions.js";
import { type RetryPosition, VARS, WORKLOAD } from "../../machine/protocol.js";
import type { Playbook } from "../../playbook/model.js";
import { authorFor, registeredAuthors } from "../authors.js";
import { begin } from "../begin.js";
import type { Definition, RetryOrigin } from "../definition.js";
import { Execution } from "../execution.js";
import { fileLists } from "../files/list.js";
import { usesFiles } from "../files/work-directory.js";
import type { Runtime } from "../runtime.js";
import { boundsOf } from "../secret-set.js";
import { validPlaybook } from "../sources.js";
import { checkTakeover, startersOf } from "./access.js";
import { latestAttempt, unfinishedChildren } from "./children.js";
import { applyCorrection, isSame } from "./correction.js";
import { decideFailures } from "./failures.js";
import { readHistory } from "./history.js";
import { positionAfter } from "./position.js";

export interface RetryRequest {
  readonly id: string;
  readonly retrier: Identity;
  /** A correction. Without it, the retry runs the playbook as it was at the start. */
  readonly playbook?: { readonly content: string; readonly file?: string };
  /** What failed runs from its first task, and not from the task that failed. */
  readonly restart?: boolean;
}

type Identification = Omit<Definition, "policy" | "recordedAt">;

/** A new execution that goes on from what another did not finish, for a driver to commit and start. */
export async function beginRetry(runtime: Runtime, row: ExecutionRow, request: RetryRequest): Promise<Execution> {
  const { id, retrier, playbook: given, restart = false } = request;
  refuseRunning(row);
  await refuseSecondRetry(runtime, id);
  const earlier = await Execution.open(runtime, id);
  const { playbook, file, catalogId, parentId, inherited: original } = earlier.definition;
  const inherited = { ...original, ...startersOf(runtime, earlier.definition, retrier) };
  const authors = await registeredAuthors(earlier);
  const same = { id: newId(), parentId, depth: 0, playbook, file, catalogId, authors, inherited };
  // An execution can fail after its last step, as when an output cannot be kept.
  const options = { restart, needsWork: row.status === "COMPLETED" };
  if (!given) return goOnFrom(earlier, same, options);

  // Only an execution that began with a file may look for its children beside the new one.
  const correctedFile = file !== undefined && given.file !== undefined ? resolve(given.file) : file;
  const host =
    inherited.host && correctedFile ? { ...inherited.host, playbookDirectory: dirname(correctedFile) } : inherited.host;
  const fileAuthor = authorFor(retrier, runtime.findCaller(retrier));
  const { fileAuthor: firstAuthor = fileAuthor } = inherited;
  const corrected = {
    ...same,
    playbook: validPlaybook(runtime, given.content, given.file ?? "playbook"),
    file: correctedFile,
    catalogId: undefined,
    authors: isSame(firstAuthor, fileAuthor) ? authors : distinct([...authors, firstAuthor]),
    inherited: { ...inherited, host, fileAuthor },
  };
  return goOnFrom(earlier, corrected, options);
}

/** The child as a retry of the first of `candidates` that exists, or of the latest retry of that. */
export async function retryChild(
  runtime: Runtime,
  child: Identification,
  candidates: readonly string[],
): Promise<Execution | undefined> {
  const row = await latestAttempt(runtime, candidates);
  if (!row) return undefined;
  refuseRunning(row);
  const earlier = await Execution.open(runtime, row.id);
  const { inherited } = child;
  const { starter, earlierStarters = [], fileAuthor } = earlier.definition.inherited;
  const starters = new Map(
    [...(inherited.earlierStarters ?? []), ...earlierStarters, starter].map((each) => [JSON.stringify(each), each]),
  );
  starters.delete(JSON.stringify(inherited.starter));
  const others = [...starters.values()].filter(({ kind }) => kind !== "operator");
  const ownAuthor = fileAuthor && !isSame(fileAuthor, inherited.fileAuthor) ? [fileAuthor] : [];
  const authors = distinct([...(child.authors ?? []), ...(await registeredAuthors(earlier)), ...ownAuthor]);
  const retry = { ...child, authors, inherited: { ...inherited, earlierStarters: others } };
  return goOnFrom(earlier, retry, { restart: false, needsWork: false });
}

export async function refuseSecondRetry(runtime: Runtime, id: string): Promise<void> {
  const later = await runtime.executions.retryOf(id);
  if (!later) return;
  const hint = `A second retry would repeat its work. See \`keyward executions show ${later.id}\`, and retry that one.`;
  throw new KeywardError("conflict", `Execution ${id} has already been retried, as ${later.id}.`, hint);
}

async function goOnFrom(
  earlier: Execution,
  retry: Identification,
  { restart, needsWork }: { readonly restart: boolean; readonly needsWork: boolean },
): Promise<Execution> {
  const { runtime, definition, values, secrets } = earlier;
  const history = await readHistory(earlier);
  const decisions = decideFailures(definition.playbook, history);
  const stopped = positionAfter(definition, history, decisions, restart);
  if (needsWork && stopped.waiting.length + stopped.unfinished.length === 0)
    throw nothingToRetry(earlier.id, decisions.final);
  const correction = applyCorrection(definition, retry.playbook, stopped, runtime.settings.max_in_flight);
  const { position, changedKeys, changesVars } = correction;

  const files = [...(await fileLists(earlier.rows)).values()];
  if (files.some(({ isLost }) => isLost)) refuseWithoutFiles(earlier.id, retry.playbook, position);
  // A call that was cancelled has no event, and may still have left its secret in a file.
  const handed = files.flatMap((list) => list.secrets);
  const names = [...new Set([...history.released, ...boundsOf([...secrets.own, ...handed]).map(({ entry }) => entry)])];
  const origin: RetryOrigin = {
    earlier: [...(definition.retry?.earlier ?? []), earlier.id],
    position,
    children: restart ? {} : await unfinishedChildren(earlier, retry.playbook, correction),
    released: [...(definition.retry?.released ?? []), { names, entries: definition.playbook.keychain }],
  };
  const workload = await values.get(WORKLOAD);
  const unchanged = Object.entries(workload.intact as JsonObject).filter(([key]) => !changedKeys.includes(key));
  const execution = await begin(runtime, {
    ...retry,
    retry: origin,
    payload: Object.fromEntries(unchanged),
    payloadKeys: definition.payloadKeys,
    defaultGaps: definition.defaultGaps?.filter(
      ([root, key]) => root === "workload" && !changedKeys.includes(String(key)),
    ),
    payloadLabels: workload.labels,
    secrets: secrets.own,
  });
  await checkTakeover(earlier, execution, !isSame(definition.playbook, retry.playbook));
  await execution.copyValuesOf(earlier);
  if (!changesVars) {
    // Rendered again, a default such as `now()` would differ from what the finished steps saw.
    const { intact, shown, labels } = await values.get(VARS);
    execution.values.put(VARS, intact, shown, labels);
  }
  return execution;
}

function refuseRunning({ id, status }: ExecutionRow): void {
  if (status !== "RUNNING") return;
  const hint = "Wait for it to end, or cancel it. If nothing drives it, use `keyward resume`.";
  throw new KeywardError("conflict", `Execution ${id} is still running.`, hint);
}

/** Steps that went on without the files of the finished ones could complete with part of the data. */
function refuseWithoutFiles(id: string, { steps }: Playbook, { kept, waiting, unfinished }: RetryPosition): void {
  const toRun = new Set([...waiting, ...unfinished].map(({ step }) => step));
  const finished = new Set(kept.map(({ step }) => step));
  const reader = steps.find(({ name, body }) => (toRun.has(name) || !finished.has(name)) && body.tasks.some(usesFiles));
  if (!reader || toRun.size === 0 || kept.length + unfinished.length === 0) return;
  throw new KeywardError(
    "conflict",
    `The work directory of execution ${id} was not kept, and the step \`${reader.name}\` may need its files.`,
    "Run the playbook again. Files are kept only when an execution fails or is cancelled, up to `engine.max_output_bytes`.",
  );
}

function nothingToRetry(id: string, [first]: readonly { step: string; usedBy: string }[]): KeywardError {
  const why = first && ` The step \`${first.step}\` failed, but \`${first.usedBy}\` has since run on what it left.`;
  const hint = first ? "Run the playbook for the items that failed." : "To repeat it, run the playbook again.";
  return new KeywardError("conflict", `Execution ${id} has nothing to retry.${why ?? ""}`, hint);
}
