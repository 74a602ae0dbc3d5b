import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import type { Command } from "commander";
import { stringifyJson } from "../core/json.js";
import type { LogEntry } from "../engine/drivers/engine-types.js";
import { command } from "./command.js";
import { withRuns } from "./target/index.js";
import { print, printable, remark, styled } from "./terminal.js";

const POLL_MS = 250;

interface Options {
  readonly step?: string;
  readonly follow?: boolean;
  readonly json?: boolean;
}

export function logsCommand(): Command {
  return command(
    "logs",
    "Print the masked output of an execution's steps, and what failed",
    "keyward logs 3948571203 --step load",
    "keyward logs 3948571203 --follow",
  )
    .argument("<id>", "the execution's id")
    .option("--step <name>", "only this step")
    .option("-f, --follow", "go on until the execution ends")
    .option("--json", "print one JSON object a line")
    .action((id: string, { step, follow, json }: Options, self: Command) =>
      withRuns(self, async ({ executions }) => {
        const lines = new LogLines();
        let after = 0;
        for (let goesOn = true; goesOn;) {
          const { entries, next, more, status } = await executions.logs(id, { step, after });
          for (const entry of entries)
            for (const line of json ? [stringifyJson(entry)] : lines.of(entry)) await print(line);
          after = next;
          goesOn = more || (follow === true && status === "RUNNING");
          if (goesOn && !more) await sleep(POLL_MS);
        }
        for (const line of lines.rest()) await print(line);
        if (after === 0) remark("There is no output. `keyward executions show` has the results.");
      }),
    );
}

/** Turns entries into whole lines, each with its source, so that those of parallel tasks do not run into each other. */
class LogLines {
  /** By task and stream, the start of a line that has not ended. */
  readonly #unended = new Map<string, LogEntry>();

  of(entry: LogEntry): string[] {
    const { command_id, stream, text } = entry;
    if (stream === "error" || stream === "notice")
      return [...this.rest(command_id), ...linesOf(entry, remarkOf(entry))];
    const key = `${command_id} ${stream}`;
    const whole = (this.#unended.get(key)?.text ?? "") + text;
    const end = whole.lastIndexOf("\n") + 1;
    if (end < whole.length) this.#unended.set(key, { ...entry, text: whole.slice(end) });
    else this.#unended.delete(key);
    return end === 0 ? [] : linesOf(entry, whole.slice(0, end));
  }

  /** The unended lines of one task, or of all. */
  rest(commandId?: string): string[] {
    const unended = [...this.#unended].filter(([, entry]) => commandId === undefined || entry.command_id === commandId);
    for (const [key] of unended) this.#unended.delete(key);
    return unended.flatMap(([, entry]) => linesOf(entry, entry.text));
  }
}

function remarkOf({ text, failure }: LogEntry): string {
  if (!failure) return `keyward: ${text}`;
  const { code, hint, request, response } = failure;
  const details = Object.entries({ request, response, hint }).flatMap(([name, value]) =>
    value ? [`  ${name}: ${value.trimEnd().replaceAll("\n", "\n    ")}`] : [],
  );
  return [`error [${code}]: ${text}`, ...details].join("\n");
}

function linesOf({ step, item, task }: LogEntry, text: string): string[] {
  const source = `${step}${item === undefined ? "" : `[${item}]`}${task === undefined ? "" : `.${task}`} |`;
  const prefix = styled("dim", printable(source), process.stdout);
  return stripVTControlCharacters(text)
    .replace(/\r?\n$/, "")
    .split(/\r?\n|\r/)
    .map((line) => `${prefix} ${line.split("\t").map(printable).join("\t")}`);
}
