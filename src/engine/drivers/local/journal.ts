import type { Statement } from "../../../store/database.js";
import { appendEntry, clearJournal, readJournal } from "../../../store/engine/journal.js";
import { type Machine, advance, machineOf } from "../../machine/advance.js";
import type { MachineEvent } from "../../machine/protocol.js";
import { type MachineState, STATE_VERSION } from "../../machine/state.js";
import { checkVersion, upgradeState } from "../../machine/upgrade.js";
import { firstState } from "../../task/definition.js";
import type { Execution } from "../../task/execution.js";

/** `version` is that of the machine which had the events. An entry without one is of version 1. */
type Entry =
  | { readonly version?: number; readonly events: readonly MachineEvent[]; readonly ending?: MachineEvent }
  | { readonly state: MachineState };

/** A whole state costs as much as the playbook is long, so it replaces the entries only this often. */
const ENTRIES_PER_CHECKPOINT = 2_000;

/** The events that the machine has had since its state was last stored. */
export class Journal {
  /** After a replay: the event that ended the execution, if its end has yet to be stored. The state has not had it. */
  ending: MachineEvent | undefined;
  #unwritten: MachineEvent[] = [];
  #sinceCheckpoint = 0;

  constructor(
    private readonly execution: Execution,
    readonly machine: Machine = machineOf(firstState(execution.definition)),
    private seq: number = 0,
  ) {}

  static async replay(execution: Execution): Promise<Journal> {
    const entries = (await readJournal(execution.rows)) as { seq: number; entry: Entry }[];
    let machine = machineOf(firstState(execution.definition));
    for (const [index, { entry }] of entries.entries()) {
      if ("state" in entry) {
        machine = machineOf(upgradeState(entry.state));
        continue;
      }
      if (index === 0) machine = machineOf(upgradeState({ ...machine.state, version: entry.version }));
      checkVersion(entry.version ?? 1);
      for (const event of entry.events) advance(machine, event);
    }
    const journal = new Journal(execution, machine, entries.at(-1)?.seq);
    journal.#sinceCheckpoint = entries.length;
    const last = entries.at(-1)?.entry;
    journal.ending = last && "ending" in last ? last.ending : undefined;
    return journal;
  }

  get state(): MachineState {
    return this.machine.state;
  }

  get unwritten(): number {
    return this.#unwritten.length;
  }

  add(event: MachineEvent): void {
    this.#unwritten.push(event);
  }

  /** The unwritten events of an execution that the last of them has ended. A resume ends it again with that one. */
  takeWithEnding(): Statement {
    const ending = this.#unwritten.pop();
    const events = this.#unwritten.splice(0);
    return appendEntry(this.execution.rows, ++this.seq, { version: STATE_VERSION, events, ending });
  }

  takeWrites(checkpoint: boolean): Statement[] {
    const { rows } = this.execution;
    const events = this.#unwritten.splice(0);
    if (this.state.ended) return [clearJournal(rows)];
    if (!checkpoint && ++this.#sinceCheckpoint < ENTRIES_PER_CHECKPOINT)
      return [appendEntry(rows, ++this.seq, { version: STATE_VERSION, events })];
    this.#sinceCheckpoint = 0;
    return [clearJournal(rows), appendEntry(rows, ++this.seq, { state: this.state })];
  }
}
