import { StringDecoder } from "node:string_decoder";
import { type Json, isObject, stringifyJson } from "../../core/json.js";
import { clip } from "../../core/text.js";
import type { Database } from "../../store/database.js";
import { type LogEntry, appendLogs } from "../../store/engine/logs.js";
import type { ExecutionRows } from "../../store/engine/rows.js";
import type { Failure } from "../machine/outcome.js";
import type { ReplyBudget } from "../tools/reply-budget.js";

/** Of a task's output, this many characters are kept from its start and from its end. */
const TASK_HEAD = 256 * 1024;
const TASK_TAIL = 64 * 1024;
/** Past this in one process, an execution keeps only the failures and the end of their output. */
const EXECUTION_CHARACTERS = 64 * 2 ** 20;
/** The most of a failure's request, response and output that is kept with it. */
const EXCERPT = 4 * 1024;
const FLUSH_MS = 250;

type Stream = "stdout" | "stderr";

/** The masked output of an execution's tasks, on its way to the store. A failure to store it stops no task. */
export class ExecutionLog {
  #unsaved: LogEntry[] = [];
  /** Each ends the counting of one unsaved piece against the budget. */
  #counted: (() => void)[] = [];
  #room = EXECUTION_CHARACTERS;
  #timer: NodeJS.Timeout | undefined;
  #saving: Promise<void> = Promise.resolve();

  constructor(
    private readonly database: Database,
    private readonly rows: ExecutionRows,
    private readonly budget: ReplyBudget,
    private readonly onError: (error: unknown) => void,
  ) {}

  add(entry: LogEntry): void {
    if (entry.stream !== "error") {
      if (this.#room < 0) return;
      this.#room -= entry.text.length;
      if (this.#room < 0) {
        const text = "The execution's log is full. From here on it keeps only failures.\n";
        this.#unsaved.push({ ...entry, stream: "notice", text });
        return;
      }
    }
    const last = this.#unsaved.at(-1);
    const continues = entry.stream !== "error" && last?.command_id === entry.command_id && last.stream === entry.stream;
    if (continues) this.#unsaved.splice(-1, 1, { ...last, text: last.text + entry.text });
    else this.#unsaved.push(entry);
    this.#counted.push(this.budget.holdUntilStored(entry.text.length));
    this.#timer ??= setTimeout(() => void this.flush(), FLUSH_MS).unref();
  }

  /** Resolves once all that was added is stored, or has failed to be. */
  flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return (this.#saving = this.#saving.then(async () => {
      const entries = this.#unsaved.splice(0);
      const counted = this.#counted.splice(0);
      if (entries.length > 0) await appendLogs(this.database, this.rows, entries).catch(this.onError);
      for (const uncount of counted) uncount();
    }));
  }
}

/** One attempt of a task. All that it is given is masked already. */
export class TaskLog {
  readonly #decoders: Partial<Record<Stream, StringDecoder>> = {};
  readonly #inMidLine = new Set<Stream>();
  #headRoom = TASK_HEAD;
  #tail: { readonly stream: Stream; text: string }[] = [];
  #tailLength = 0;
  #dropped = 0;
  #lastOutput = "";
  #exchange: { request?: string; response?: string } = {};

  constructor(
    private readonly log: ExecutionLog,
    private readonly source: Pick<LogEntry, "step" | "task" | "item" | "command_id">,
  ) {}

  write(stream: Stream, chunk: Buffer): void {
    const text = (this.#decoders[stream] ??= new StringDecoder()).write(chunk);
    if (text.endsWith("\n")) this.#inMidLine.delete(stream);
    else if (text !== "") this.#inMidLine.add(stream);
    this.#lastOutput = (this.#lastOutput + text).slice(-EXCERPT);
    const head = text.slice(0, this.#headRoom);
    this.#headRoom -= head.length;
    if (head !== "") this.#add({ stream, text: head });
    if (head.length < text.length) this.#keepInTail(stream, text.slice(head.length));
  }

  /** `result` is that of an HTTP call, whose body often says why it was refused. */
  noteExchange(request: string | undefined, result: Json): void {
    const body = isObject(result) ? (result.data ?? "") : "";
    const response = typeof body === "string" ? body : stringifyJson(body);
    this.#exchange = {
      ...(request && { request: clip(request, EXCERPT) }),
      ...(response && { response: clip(response, EXCERPT) }),
    };
  }

  /** `recovered` says that a rule tries the task again, or goes on in spite of the error. */
  end(error: Failure | undefined, recovered: boolean): void {
    if (this.#dropped > 0) {
      this.#add({ stream: "notice", text: `${this.#dropped.toLocaleString("en")} characters were not kept.\n` });
    }
    for (const piece of this.#tail.splice(0)) this.#add(piece);
    for (const stream of this.#inMidLine) this.#add({ stream, text: "\n" });
    if (!error) return;
    const { code, message, hint } = error;
    const output = this.#lastOutput || undefined;
    this.#add({ stream: "error", text: message, failure: { code, hint, recovered, ...this.#exchange, output } });
  }

  #keepInTail(stream: Stream, text: string): void {
    this.#tail.push({ stream, text });
    this.#tailLength += text.length;
    for (let [first] = this.#tail; first && this.#tailLength > TASK_TAIL; [first] = this.#tail) {
      const cut = Math.min(first.text.length, this.#tailLength - TASK_TAIL);
      first.text = first.text.slice(cut);
      this.#tailLength -= cut;
      this.#dropped += cut;
      if (first.text === "") this.#tail.shift();
    }
  }

  #add(entry: Pick<LogEntry, "stream" | "text" | "failure">): void {
    this.log.add({ time: new Date().toISOString(), ...this.source, ...entry });
  }
}
