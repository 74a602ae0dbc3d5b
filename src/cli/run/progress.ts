import type { EventSink, ExecutionEvent, ItemCounts } from "../../engine/drivers/engine-types.js";
import { describeItems } from "../../engine/drivers/item-counts.js";
import { printable, styled } from "../terminal.js";

const REDRAW_MS = 80;
/** Where no line can be redrawn, a long loop says this often how far it is. */
const REPORT_MS = 10_000;
const BAR_WIDTH = 24;
const NEWLINE = 0x0a;

interface Running {
  readonly label: string;
  items: ItemCounts;
  reportedAt: number;
}

/** A line on standard error for each step that ends and, in a terminal, a live line for the steps that run. */
export class Progress implements EventSink {
  readonly #running = new Map<string, Running>();
  /** The paths of child executions. Their steps are shown under them. */
  readonly #children = new Map<string, string>();
  #started = false;
  #liveLineShown = false;
  /** A child's output stopped in mid-line, where drawing would overwrite it. */
  #midLine = false;
  #redraw: NodeJS.Timeout | undefined;

  constructor(private readonly stream: NodeJS.WriteStream = process.stderr) {}

  event(event: ExecutionEvent): void {
    const { context } = event.result;
    const key = `${event.execution_id} ${event.node_name ?? ""}`;
    const running = this.#running.get(key);
    switch (event.event_type) {
      case "playbook_started":
        if (this.#started) this.#children.set(event.execution_id, textOf(context.path));
        this.#started = true;
        break;
      case "step.enter":
        this.#running.set(key, {
          label: this.#label(event),
          items: { done: 0, failed: 0, total: countOf(context.iterations_expected) },
          reportedAt: Date.now(),
        });
        break;
      case "command.completed":
      case "command.failed":
        if (running) this.#count(running, event);
        break;
      case "step.kept":
        this.#line(this.#styled("dim", `= ${this.#label(event)} kept`));
        break;
      case "task.retry":
        this.#line(
          `${this.#styled("yellow", "↻")} ${this.#label(event)}: trying again, attempt ${textOf(context.attempt)}`,
        );
        break;
      case "step.skipped":
        this.#line(this.#styled("dim", `- ${this.#label(event)} skipped`));
        break;
      case "step.exit":
        this.#running.delete(key);
        this.#line(this.#ended(event, running));
        break;
      case "task.waiting":
      case "task.unplaced":
        this.#line(`${this.#styled("yellow", "…")} ${this.#label(event)}: ${textOf(context.message)}`);
        break;
      case "warning":
        this.#line(`${this.#styled("yellow", "warning:")} ${textOf(context.message)}`);
        break;
    }
    if (this.stream.isTTY) this.#redraw ??= setTimeout(() => this.#draw(), REDRAW_MS).unref();
  }

  output(_execution: string, _step: string, _stream: string, chunk: Buffer): void {
    if (chunk.length === 0) return;
    this.#erase();
    this.stream.write(chunk);
    this.#midLine = chunk.at(-1) !== NEWLINE;
  }

  close(): void {
    clearTimeout(this.#redraw);
    this.#erase();
    if (this.#midLine) this.stream.write("\n");
  }

  #count(running: Running, { result: { context } }: ExecutionEvent): void {
    const done = countOf(context.done);
    if (done === undefined) return;
    running.items = {
      done,
      failed: countOf(context.failed) ?? 0,
      total: countOf(context.total) ?? running.items.total,
    };
    if (this.stream.isTTY || Date.now() - running.reportedAt < REPORT_MS) return;
    running.reportedAt = Date.now();
    this.#line(`… ${running.label} ${describeItems(running.items)}`);
  }

  #ended(event: ExecutionEvent, running: Running | undefined): string {
    const mark = event.status === "COMPLETED" ? this.#styled("green", "✓") : this.#styled("red", "✗");
    const items = running?.items.done ? `${describeItems(running.items)}, ` : "";
    const took = elapsed(countOf(event.result.context.duration_ms) ?? 0);
    return `${mark} ${this.#label(event)} ${this.#styled("dim", `(${items}${took})`)}`;
  }

  #label({ execution_id, node_name }: ExecutionEvent): string {
    const child = this.#children.get(execution_id);
    return `${child === undefined ? "" : `${child} › `}${textOf(node_name)}`;
  }

  #line(text: string): void {
    this.#erase();
    this.stream.write(`${this.#midLine ? "\n" : ""}${text}\n`);
    this.#midLine = false;
  }

  #draw(): void {
    this.#redraw = undefined;
    if (this.#midLine || this.#running.size === 0) return;
    const line = `… ${[...this.#running.values()].map(describe).join("  ")}`;
    this.#erase();
    this.stream.write(this.#styled("cyan", line.slice(0, (this.stream.columns || 80) - 1)));
    this.#liveLineShown = true;
  }

  #erase(): void {
    if (this.#liveLineShown) this.stream.write("\r\x1b[K");
    this.#liveLineShown = false;
  }

  #styled(style: Parameters<typeof styled>[0], text: string): string {
    return styled(style, text, this.stream);
  }
}

function describe({ label, items }: Running): string {
  const { total, done } = items;
  if (!total) return done > 0 ? `${label} ${describeItems(items)}` : label;
  const filled = Math.min(BAR_WIDTH, Math.floor((done / total) * BAR_WIDTH));
  return `${label} ${"█".repeat(filled)}${"░".repeat(BAR_WIDTH - filled)} ${describeItems(items)}`;
}

function elapsed(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

function countOf(value: unknown): number | undefined {
  return typeof value === "number" ? value : undefined;
}

function textOf(value: unknown): string {
  return typeof value === "string" || typeof value === "number" ? printable(String(value)) : "";
}
