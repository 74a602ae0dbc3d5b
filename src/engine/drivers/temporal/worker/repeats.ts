import { readValues, saveValue } from "../../../../store/engine/values.js";
import type { Execution } from "../../../task/execution.js";
import type { Performed, Work } from "../../../task/perform.js";
import { CRASHES_BEFORE_MARKING, CrashMark, type MarkTurns, processCrashed } from "../../crash-mark.js";

interface Repeats {
  /** The attempts that began and stored no reply. */
  readonly lost: number;
  readonly isMarked: boolean;
}

/** Temporal would send work that kills its worker to every other, for ever. It is failed once one dies under its mark. */
export async function performAgain(
  execution: Execution,
  command: Pick<Work, "id" | "type">,
  turns: MarkTurns,
  work: () => Promise<Performed>,
): Promise<Performed> {
  const { id, rows, runtime } = execution;
  const ref = `repeats ${command.id}`;
  const [text] = (await readValues(rows, [ref])).values();
  const earlier = text === undefined ? { lost: 0, isMarked: false } : (JSON.parse(text) as Repeats);
  const lost = earlier.lost + 1;
  if (earlier.isMarked)
    return { reply: { type: "failed", fault: { error: processCrashed(lost), hard: true } }, afterJournal: [] };
  const store = (isMarked: boolean): Promise<void> =>
    rows.commit([saveValue(rows, ref, JSON.stringify({ lost, isMarked } satisfies Repeats))]);
  if (lost < CRASHES_BEFORE_MARKING) return store(false).then(work);

  // An evaluation waits only for the store, and renders its templates after that.
  const mark = new CrashMark(turns, store, command.type === "evaluate");
  const removeGate = runtime.toolbox.budget.addGate(id, () => mark.set());
  try {
    await mark.set();
    return await work();
  } finally {
    removeGate();
    await mark.end();
  }
}
