import { condition, getExternalWorkflowHandle, workflowInfo } from "@temporalio/workflow";
import { type Machine, advance, machineOf } from "../../../machine/advance.js";
import { failedAtEnd } from "../../../machine/ending.js";
import type { Failure } from "../../../machine/outcome.js";
import type { Command, End, MachineEvent, CommandReply, TransitionReport } from "../../../machine/protocol.js";
import { CHILD_ENDED, type WorkflowInput, workflowIdOf } from "../protocol.js";
import { Abridger } from "./abridger.js";
import { call, evaluate, unlessUntaken } from "./calls.js";
import { PendingCommands } from "./pending-commands.js";
import { type RoutedTask, TaskRouter } from "./router.js";
import { UnsavedReports } from "./unsaved-reports.js";

/** Temporal allows 2,000 pending activities, and 4 MB for those that one workflow task schedules. */
const MOST_ACTIVITIES = 200;
/** Temporal ends a workflow at 50 MB. */
const MOST_HISTORY_BYTES = 16 * 2 ** 20;
/** The length of a history during the first attempt at its first workflow task. */
const NEW_HISTORY_EVENTS = 3;

/**
 * Drives one execution through one history. A tool call is one activity, and it also stores the events that led to it
 * where it can, so a plain chain or loop costs Temporal no more than its calls.
 */
export class WorkflowRun {
  readonly #reports = new UnsavedReports();
  readonly #machine: Machine;
  readonly #abridger: Abridger;
  readonly #router: TaskRouter;
  readonly #commands: PendingCommands;
  /** By command. */
  readonly #unsent = new Map<string, RoutedTask>();
  readonly #followUps: { commandId: string; taskQueue: string }[] = [];
  /**
   * Another worker has had this history. If it died in an evaluation, the history does not say in which. This differs
   * between replays, so it may decide nothing but a local activity's argument, which Temporal does not record.
   */
  readonly #isTakenOver = workflowInfo().unsafe.isReplaying || workflowInfo().historyLength > NEW_HISTORY_EVENTS;
  #saving = false;
  /** The report that ends the execution. It is stored after the files, which may change it. */
  #last: TransitionReport | undefined;

  constructor(private readonly input: WorkflowInput) {
    const { state } = input;
    this.#machine = machineOf(state);
    this.#abridger = new Abridger(state);
    this.#router = new TaskRouter(input, this.#reports, this.#abridger);
    this.#commands = new PendingCommands(input, (id, reply) => this.#reply(id, reply));
    for (const { command } of Object.values(state.pending)) this.#issue(command, false);
    if (state.counts.events === 0) this.#receive({ type: "start", at: Date.now() });
  }

  cancel(reason: string): void {
    this.#receive({ type: "cancel", reason, at: Date.now() });
  }

  childEnded(executionId: string): void {
    for (const { command } of Object.values(this.input.state.pending)) {
      if (command.type !== "child" || command.child.executionId !== executionId) continue;
      this.#commands.abort(command.id);
      this.#reply(command.id, { type: "waited" });
    }
  }

  /** `rollOver` starts a fresh history. It is called only when no activity runs and every report is stored. */
  async drive(rollOver: (input: WorkflowInput) => Promise<never>): Promise<void> {
    const canRollOver = (): boolean => this.#isHistoryLong() && this.#commands.busy === 0;
    for (;;) {
      await condition(() => this.#last !== undefined || canRollOver() || this.#nextAction() !== undefined);
      if (this.#followUps.length > 0) await this.#followUp();
      else if (this.#last) return this.#finish(this.#last);
      else if (!canRollOver()) await this.#nextAction()?.();
      else await (this.#reports.isEmpty ? rollOver(this.input) : this.#save());
    }
  }

  /** The next thing to do, in order of priority. */
  #nextAction(): (() => Promise<void> | void) | undefined {
    const reports = this.#reports;
    const { pending, evaluating = "" } = this.input.state;
    const question = pending[evaluating]?.command;
    if (this.#followUps.length > 0) return () => this.#followUp();
    if (reports.isFull) return () => this.#save();
    // Tasks wait for it, since it also stores the values that they may read.
    if (question?.type === "evaluate") return () => this.#evaluate(question);
    if (this.#unsent.size > 0 && this.#room() > 0) return () => this.#launchUnsent();
    if (reports.needsCarrier && !this.#saving) return () => this.#saveAside();
    return undefined;
  }

  #receive(event: MachineEvent): void {
    const { commands, aborted, ...report } = advance(this.#machine, event);
    // Keeping the outputs can still turn completion into failure. What led to it is stored before any follow-up.
    const completion = report.events.findIndex(({ type }) => type === "playbook.completed");
    const cut = completion === -1 ? report.events.length : completion;
    this.#reports.add({ events: report.events.slice(0, cut), composites: report.composites });
    if (report.end) this.#last ??= { ...report, events: report.events.slice(cut), composites: [] };
    for (const id of aborted) {
      this.#unsent.delete(id);
      this.#commands.abort(id);
    }
    for (const command of commands) this.#issue(command, true);
  }

  #reply(id: string, reply: CommandReply): void {
    this.#receive({ type: "reply", id, reply, at: Date.now() });
  }

  #issue(command: Command, isNew: boolean): void {
    const run = this.input.state.pending[command.id]?.run ?? "";
    if (command.type === "timer" || command.type === "child") this.#commands.wait(command, isNew);
    else if (command.type !== "evaluate") this.#unsent.set(command.id, { command, run });
  }

  async #evaluate(command: Command & { type: "evaluate" }): Promise<void> {
    const { settings, state } = this.input;
    const { sent } = this.#abridger.abridge(
      { command, names: state.names, batches: [this.#reports.composites], repeated: this.#isTakenOver },
      false,
    );
    this.#reply(command.id, await evaluate(settings, sent));
  }

  async #launchUnsent(): Promise<void> {
    const reports = this.#reports;
    const [first] = this.#unsent.values();
    const canCarry = first !== undefined && reports.fitsInTask && this.#router.isReady(first);
    if (reports.isUrgent && !(canCarry && this.#unsent.size === 1)) return this.#save();
    let room = this.#room();
    for (const [id, task] of this.#unsent) {
      if (room-- <= 0) return;
      this.#unsent.delete(id);
      this.#launch(task, canCarry && task === first);
    }
  }

  #launch(task: RoutedTask, carrying: boolean): void {
    const commandId = task.command.id;
    this.#commands.launch(commandId, async () => {
      const { reply, followUpAt } = await this.#commands.whileBusy(this.#router.deliver(task, carrying));
      // A result that the machine no longer wants is lost, so its messages must not be acknowledged.
      if (followUpAt !== undefined && this.input.state.pending[commandId]) {
        this.#followUps.push({ commandId, taskQueue: followUpAt });
      }
      return reply;
    });
  }

  /** What a dead worker had left to do is dropped, as after a crash under the local driver. */
  async #followUp(): Promise<void> {
    const { settings } = this.input;
    const due = this.#followUps.splice(0);
    await this.#save();
    const calls = due.map(({ commandId, taskQueue }) =>
      call(settings, "followUp", commandId, { taskQueue, scheduleToStartTimeout: settings.lease }).catch(unlessUntaken),
    );
    await Promise.all(calls);
  }

  async #save(): Promise<void> {
    await this.#commands.whileBusy(this.#reports.carry((batches) => call(this.input.settings, "record", batches)));
  }

  #saveAside(): void {
    this.#saving = true;
    void this.#save().finally(() => (this.#saving = false));
  }

  /** Each worker that has a work directory stores its files. Gives the reason why an output could not be kept. */
  async #keepFiles(completed: boolean): Promise<Failure | undefined> {
    const { settings, routes } = this.input;
    const calls = Object.entries(routes.pins).map(async ([region, taskQueue]) => {
      const queue = { taskQueue, scheduleToStartTimeout: settings.lease };
      const error = await call(settings, "keepFiles", { completed }, queue).catch(unlessUntaken);
      return error === undefined ? call(settings, "keepFiles", { completed, lostIn: region }) : error;
    });
    // A retry has the files of the attempt before it, even if none of its own tasks needed them.
    if (settings.isRetry && !Object.hasOwn(routes.pins, settings.home))
      calls.push(call(settings, "keepFiles", { completed }));
    return (await Promise.all(calls)).find((error) => error !== null);
  }

  async #finish(last: TransitionReport): Promise<void> {
    const { settings } = this.input;
    const report = failedAtEnd(last, await this.#keepFiles(last.end?.status === "COMPLETED"));
    const end = report.end as End;
    this.#reports.add(report);
    await this.#reports.carry((batches) => call(settings, "finish", { batches, end }));
    if (settings.parentId !== undefined) {
      const parent = getExternalWorkflowHandle(workflowIdOf(settings.parentId));
      // The parent may have ended first.
      await parent.signal(CHILD_ENDED, settings.executionId).catch(() => undefined);
    }
    await condition(() => this.#commands.busy === 0);
  }

  #room(): number {
    return this.#isHistoryLong() ? 0 : MOST_ACTIVITIES - this.#commands.busy;
  }

  #isHistoryLong(): boolean {
    const { historyLength, historySize } = workflowInfo();
    return historyLength >= this.input.settings.historyEvents || historySize >= MOST_HISTORY_BYTES;
  }
}
