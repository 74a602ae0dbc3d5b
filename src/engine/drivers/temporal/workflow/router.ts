import { CancellationScope, condition } from "@temporalio/workflow";
import { formatDuration } from "../../../../core/duration.js";
import { takeOwn } from "../../../../core/json.js";
import { failure } from "../../../machine/outcome.js";
import { at } from "../../../machine/outline.js";
import type { Command, Event } from "../../../machine/protocol.js";
import {
  type Batch,
  type TaskJob,
  type TaskJobResult,
  type TaskPlacement,
  type WorkflowInput,
  queueOf,
  taskKey,
} from "../protocol.js";
import type { Abridger } from "./abridger.js";
import { call, unlessUntaken } from "./calls.js";
import type { UnsavedReports } from "./unsaved-reports.js";

/** A running worker answers within this time, so no `task.waiting` event is needed. */
const QUIET_WAIT_MS = 1_000;

export type ToolCommand = Extract<Command, { type: "task" | "claim" }>;
export type Done = Extract<TaskJobResult, { type: "done" }>;

/** A task, and the step run that it is part of. */
export interface RoutedTask {
  readonly command: ToolCommand;
  readonly run: string;
}

/** Gets each task to a worker that may run it: in a region that its entries allow, and beside its files. */
export class TaskRouter {
  /** Searches are shared between tasks, so they run in a scope that no one task can cancel. */
  readonly #scope = CancellationScope.current();
  readonly #searches = new Map<string, Promise<unknown>>();

  constructor(
    private readonly input: WorkflowInput,
    private readonly reports: UnsavedReports,
    private readonly abridger: Abridger,
  ) {}

  /** Whether it can be sent without a search for a worker first. */
  isReady(task: RoutedTask): boolean {
    return this.#queueFor(task, this.#lastPlace(task)) !== undefined;
  }

  /** With `carrying`, which needs `isReady`, the unsaved reports go with it. */
  async deliver(task: RoutedTask, carrying: boolean): Promise<Done> {
    const { settings, state, routes } = this.input;
    let place = this.#lastPlace(task);
    let within: TaskJob["within"];
    let misses = 0;
    for (let repeated = false; ; repeated = true) {
      const { region, stay } = place;
      const taskQueue = this.#queueFor(task, place) ?? (await this.#pin(region));
      if (taskQueue === undefined) {
        place = await this.#place(task, within ?? [region]);
        continue;
      }
      // The wait doubles, so that a task in a queue that is merely long is not sent to its back for ever.
      const waitMs = taskQueue === this.#queueOf(settings.home) ? undefined : settings.lease * 2 ** misses;
      const send = async (batches: readonly Batch[]): Promise<TaskJobResult> => {
        const job = { command: task.command, names: state.names, batches, within, stay, repeated };
        const { sent, stored } = this.abridger.abridge(job, true);
        const answer = await call(settings, "perform", sent, { taskQueue, scheduleToStartTimeout: waitMs });
        stored();
        return answer;
      };
      const result = await (carrying && !repeated ? this.reports.carry(send) : send([])).catch(unlessUntaken);

      const isGone = !result || result.type === "left" || (result.type === "done" && result.leaving);
      if (isGone && routes.pins[region] === taskQueue) this.#unpin(task, region);
      if (result?.type === "done") return result;
      if (result?.type === "elsewhere") within = result.regions;
      else if (!result) misses++;
      if (result?.type === "elsewhere" || region !== settings.home) place = await this.#place(task, within ?? [region]);
    }
  }

  /** Drops what is known of step runs that are over. */
  #tidy(): void {
    const { routes, state } = this.input;
    for (const run of Object.keys(routes.places)) if (!state.steps[run]) takeOwn(routes.places, run);
  }

  #lastPlace({ command, run }: RoutedTask): TaskPlacement {
    return this.input.routes.places[run]?.[taskKeyOf(command)] ?? { region: this.input.settings.home };
  }

  #queueFor({ command }: RoutedTask, { region }: TaskPlacement): string | undefined {
    const { settings, routes } = this.input;
    if (!settings.tasksWithFiles.includes(taskKeyOf(command))) return this.#queueOf(region);
    return Object.hasOwn(routes.pins, region) ? routes.pins[region] : undefined;
  }

  #queueOf(region: string): string {
    return queueOf(this.input.settings.queuePrefix, region);
  }

  /** Undefined when another region has no worker. */
  #pin(region: string): Promise<string | undefined> {
    const { settings, routes } = this.input;
    return this.#shared(`pin ${region}`, async () => {
      const waitMs = region === settings.home ? undefined : settings.lease;
      const queue = await this.#findWorker(region, waitMs).catch(unlessUntaken);
      if (queue !== undefined) routes.pins[region] = queue;
      return queue;
    });
  }

  #unpin({ run }: RoutedTask, region: string): void {
    takeOwn(this.input.routes.pins, region);
    const message = "The worker that had this execution's work directory is gone.";
    const hint = "Files that earlier tasks wrote there may be missing on the next worker.";
    this.#notify(run, { type: "warning", status: "INFO", context: { message, hint } });
  }

  async #place({ command, run }: RoutedTask, regions: readonly string[]): Promise<TaskPlacement> {
    const { settings, routes } = this.input;
    const place = regions.includes(settings.home)
      ? { region: settings.home }
      : await this.#shared(`${run} ${regions.join()}`, () => this.#awaitWorker(run, regions));
    this.#tidy();
    (routes.places[run] ??= {})[taskKeyOf(command)] = place;
    return place;
  }

  /** The first of the regions to answer, or else home. */
  async #awaitWorker(run: string, regions: readonly string[]): Promise<TaskPlacement> {
    const { home, placementTimeout } = this.input.settings;
    const until = new Date(Date.now() + placementTimeout).toISOString();
    const search = new CancellationScope();
    let isOver = false;
    const answering = search
      .run(() => Promise.any(regions.map((region) => this.#findWorker(region, placementTimeout).then(() => region))))
      .catch(() => undefined)
      .finally(() => (isOver = true));

    const where = regions.join(" or ");
    if (!(await condition(() => isOver, Math.min(QUIET_WAIT_MS, placementTimeout / 2)))) {
      const error = failure("connection", "WAITING", `Waiting for a worker in ${where} until ${until}.`);
      const context = { regions: [...regions], until, message: error.message };
      this.#notify(run, { type: "task.waiting", status: "WAITING", context, stepStatus: { status: "running", error } });
    }
    const region = await answering;
    search.cancel();
    const running = { status: "RUNNING", stepStatus: { status: "running" } } as const;
    if (region !== undefined) {
      this.#notify(run, { ...running, type: "task.placed", context: { region } });
      return { region };
    }
    const message = `No worker in ${where} took the task within ${formatDuration(placementTimeout)}.`;
    this.#notify(run, { ...running, type: "task.unplaced", context: { regions: [...regions], message } });
    return { region: home, stay: true };
  }

  #findWorker(region: string, scheduleToStartTimeout: number | undefined): Promise<string> {
    return call(this.input.settings, "findWorker", null, { taskQueue: this.#queueOf(region), scheduleToStartTimeout });
  }

  #shared<T>(key: string, search: () => Promise<T>): Promise<T> {
    const searching =
      this.#searches.get(key) ??
      new CancellationScope({ cancellable: true, parent: this.#scope })
        .run(search)
        .finally(() => this.#searches.delete(key));
    this.#searches.set(key, searching);
    const { cancelRequested } = CancellationScope.current();
    return Promise.race([searching as Promise<T>, cancelRequested]);
  }

  #notify(run: string, event: Omit<Event, "id" | "at" | "step">): void {
    const { state } = this.input;
    const stepRun = state.steps[run];
    if (!stepRun) return;
    const step = at(state.outline.steps, stepRun.step).name;
    this.reports.add({ events: [{ id: ++state.counts.events, at: Date.now(), step, ...event }], composites: [] });
  }
}

function taskKeyOf(command: ToolCommand): string {
  return command.type === "task" ? taskKey(command.location.step, command.location.path) : taskKey(command.step, []);
}
