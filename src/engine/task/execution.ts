import type { LRUCache } from "lru-cache";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, MAX_STORED_DEPTH, parseVerbatim, stringifyJson } from "../../core/json.js";
import { PlaybookEntries } from "../../keychain/entries/playbook-entries.js";
import type { Statement } from "../../store/database.js";
import { saveEvents } from "../../store/engine/events.js";
import { ExecutionRows } from "../../store/engine/rows.js";
import { type StoredStep, saveStep } from "../../store/engine/steps.js";
import { copyValues, readValues, saveValue } from "../../store/engine/values.js";
import type { Event, Ref, TransitionReport } from "../machine/protocol.js";
import { renameKey } from "../machine/upgrade.js";
import type { Workspace } from "../tools/workspace.js";
import type { CallHistory } from "./call-types.js";
import type { DataLabels } from "./data-labels.js";
import { type Definition, type PlaybookSource, ambientNames } from "./definition.js";
import { WorkDirectory } from "./files/work-directory.js";
import { GapPaths } from "./gap-paths.js";
import { KnownSecrets } from "./known-secrets.js";
import { ExecutionLog } from "./log.js";
import { isPlaybookData } from "./result-refs.js";
import type { Runtime } from "./runtime.js";
import { ValueStore } from "./values.js";

const DEFINITION = "definition";

/** What has yet to be stored. Call `saved` once the statements are committed. */
export interface Writes {
  readonly statements: readonly Statement[];
  readonly events: readonly Event[];
  saved(): void;
}

/** One execution's data, in this process. It writes nothing itself: its driver decides when to commit. */
export class Execution {
  readonly id: string;
  readonly values: ValueStore;
  readonly secrets: KnownSecrets;
  readonly ambient: JsonObject;
  readonly log: ExecutionLog;
  readonly callHistory: CallHistory = { warnedTooShort: new Set(), handedToCode: [] };
  /** The warnings about undefined names that this process has given. */
  readonly warnings = new Set<string>();
  readonly childSources = new Map<string, PlaybookSource>();
  #statements: Statement[] = [];
  #events: Event[] = [];
  #secretsFound = 0;
  #entries: PlaybookEntries | undefined;
  #defaultGaps: GapPaths | undefined;
  #workspace: Workspace | undefined;
  #workDirectory: WorkDirectory | undefined;

  private constructor(
    readonly runtime: Runtime,
    readonly rows: ExecutionRows,
    readonly definition: Definition,
    /** Another process may have run it before. */
    readonly isReopened: boolean,
  ) {
    this.id = definition.id;
    this.values = new ValueStore(rows, runtime.settings.max_result_bytes, runtime.toolbox.budget);
    this.secrets = new KnownSecrets(rows);
    this.ambient = ambientNames(definition, runtime);
    this.log = new ExecutionLog(runtime.database, rows, runtime.toolbox.budget, (error) =>
      this.#warn(error, "Some output was not stored."),
    );
  }

  /** It exists in the store once its first writes are committed. */
  static async create(runtime: Runtime, definition: Definition): Promise<Execution> {
    const { id, catalogId, parentId, playbook, inherited, recordedAt } = definition;
    const { rows, save } = await ExecutionRows.create(runtime.database, runtime.dataKeys, id);
    const execution = new Execution(runtime, rows, definition, false);
    const insert = runtime.executions.insert({
      id,
      catalog_id: catalogId ?? null,
      parent_id: parentId ?? null,
      retry_of: definition.retry?.earlier.at(-1) ?? null,
      path: playbook.path,
      starter: stringifyJson(inherited.starter),
      team: inherited.team ?? null,
      started_at: recordedAt,
    });
    execution.#statements.push(save, insert, saveValue(rows, DEFINITION, stringifyJson(definition)));
    return execution;
  }

  /** A definition never changes, so a caller that opens executions often can cache it in `definitions`. */
  static async open(runtime: Runtime, id: string, definitions?: LRUCache<string, Definition>): Promise<Execution> {
    const rows = await ExecutionRows.open(runtime.database, runtime.dataKeys, id);
    let definition = definitions?.get(id);
    if (!definition) {
      const text = (await readValues(rows, [DEFINITION])).get(DEFINITION);
      if (text === undefined) throw new KeywardError("not_found", `There is no execution ${id}.`);
      definition = renameKey(parseVerbatim(text, MAX_STORED_DEPTH) as unknown as Definition, "heritage", "inherited");
      definitions?.set(id, definition, { size: text.length });
    }
    const execution = new Execution(runtime, rows, definition, true);
    await execution.secrets.load();
    return execution;
  }

  get entries(): PlaybookEntries {
    return (this.#entries ??= new PlaybookEntries(this.definition.playbook.keychain));
  }

  get defaultGaps(): GapPaths {
    return (this.#defaultGaps ??= new GapPaths(this.definition.defaultGaps));
  }

  get workspace(): Workspace {
    return (this.#workspace ??= this.runtime.toolbox.workspace(this.id, this.definition.inherited.host));
  }

  get workDirectory(): WorkDirectory {
    return (this.#workDirectory ??= new WorkDirectory(this, (id) => Execution.open(this.runtime, id)));
  }

  /** Stores a value that a template made, with its labels and its masked view. */
  keep(ref: Ref, value: Json, labels?: DataLabels): Ref {
    this.secrets.keep(labels?.derivedIn(value) ?? []);
    return this.values.put(ref, value, this.secrets.mask(labels?.mask(value) ?? value), labels?.toStore(value));
  }

  /** Takes over the results and variables of the execution that it retries, under the same references. */
  async copyValuesOf(earlier: Execution): Promise<void> {
    this.#statements = this.#statements.concat(await copyValues(earlier.rows, this.rows, isPlaybookData));
  }

  /** Reads the secrets again if results have held more on another worker. */
  async catchUp(secretsFound: number): Promise<void> {
    if (!this.runtime.isCluster || secretsFound <= this.#secretsFound) return;
    await this.secrets.load();
    this.#secretsFound = secretsFound;
  }

  record({ events, composites, end }: TransitionReport): void {
    for (const { ref, composite } of composites) this.values.compose(ref, composite);
    for (const event of events) this.#events.push(event);
    if (end) this.#statements.push(this.runtime.executions.finish(this.id, end.status));
  }

  takeWrites(): Writes {
    const events = this.#events.splice(0);
    const values = this.values.takeWrites();
    const statements = [...this.#statements.splice(0), ...this.secrets.takeWrites(), ...values.statements];
    if (events.length > 0) statements.push(saveEvents(this.rows, events));
    for (const step of latestStatuses(events)) statements.push(saveStep(this.rows, step));
    return { statements, events, saved: values.saved };
  }

  /** Runs the tools' `afterJournal` actions. Their results are stored already, so a failure is only logged. */
  async followUp(actions: readonly (() => Promise<void>)[]): Promise<void> {
    for (const action of actions) {
      await action().catch((error: unknown) => this.#warn(error, "A tool failed to finish up."));
    }
  }

  /** Ends its processes and connections here. Once it is finished, its work directory goes too. */
  async close(finished: boolean): Promise<void> {
    this.values.close();
    this.runtime.valueCaches.remove(this.values);
    await this.log.flush();
    const workspace = finished ? this.workspace : this.#workspace;
    await workspace?.close({ finished }).catch((error: unknown) => this.#warn(error, "A workspace failed to close."));
  }

  #warn(error: unknown, message: string): void {
    this.runtime.log.warn({ execution_id: this.id, code: asKeywardError(error).code }, message);
  }
}

function latestStatuses(events: readonly Event[]): Iterable<StoredStep> {
  const steps = new Map<string, StoredStep>();
  for (const { id, step, items, stepStatus = items && { status: "running", items } } of events) {
    if (stepStatus && step !== undefined) steps.set(step, { name: step, eventId: id, ...stepStatus });
  }
  return steps.values();
}
