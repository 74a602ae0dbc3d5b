import { type Command, Option } from "commander";
import { ocsfEvent } from "../../audit/ocsf.js";
import { type AuditRecord, isRead } from "../../audit/record.js";
import { KeywardError } from "../../core/errors.js";
import { stringifyJson } from "../../core/json.js";
import { command, jsonOption, positiveInteger } from "../command.js";
import { onSignals } from "../signals.js";
import { type TableCell, printTable } from "../table.js";
import { withAudit } from "../target/index.js";
import { serverUrl } from "../target/server-url.js";
import { print, remark, warn } from "../terminal.js";
import { CursorFile } from "./cursor-file.js";
import { filterOf, hasStore, withFilterOptions } from "./options.js";

const HEADINGS = ["time", "outcome", "operation", "entry", "client", "home", "client region", "code"];
const ROWS_PER_TABLE = 1_000;

interface Options {
  readonly json?: boolean;
  readonly format?: "table" | "json" | "ocsf";
  readonly cursor?: string;
  readonly cursorFile?: string;
  readonly follow?: boolean;
  readonly limit?: number;
}

export function listCommand(): Command {
  const list = command(
    "list",
    "List audit records, oldest first",
    "keyward audit list --outcome denied --since 30d",
    "keyward audit list --follow --since 5m",
    "keyward audit list --follow --format ocsf --cursor-file siem.cursor",
  );
  return withFilterOptions(list)
    .option("--limit <count>", "stop after this many records", positiveInteger)
    .addOption(new Option("--follow", "wait for new records, and print JSON").implies({ json: true }))
    .addOption(new Option("--format <format>", "how to print them").choices(["table", "json", "ocsf"]))
    .addOption(new Option("--cursor <cursor>", "go on after the record that had this cursor").conflicts("cursorFile"))
    .addOption(
      new Option("--cursor-file <file>", "go on from the cursor in this file, and keep it there").implies({
        json: true,
      }),
    )
    .addOption(jsonOption())
    .action(async ({ json, follow, limit = Infinity, ...options }: Options, self: Command) => {
      const format = options.format ?? (json ? "json" : "table");
      if (format === "table" && (follow ?? options.cursorFile)) {
        throw new KeywardError(
          "invalid_request",
          "A table cannot be followed or resumed.",
          "Use --format json or ocsf.",
        );
      }
      const filter = filterOf(self);
      if (!follow && serverUrl(self) === undefined && !hasStore(self)) {
        warn("There is no store here, and so no record.", "Name the configuration with --config.");
        return;
      }
      const stop = new AbortController();
      const file = options.cursorFile === undefined ? undefined : await CursorFile.open(options.cursorFile);
      if (follow ?? file) onSignals(["SIGINT", "SIGTERM"], () => stop.abort());
      await withAudit(
        self,
        async (audit) => {
          const rows: TableCell[][] = [];
          let count = 0;
          const from = { cursor: options.cursor ?? file?.cursor, follow: follow ? stop.signal : undefined };
          for await (const { record, cursor } of audit.feed(filter, from)) {
            if (format !== "table") await print(stringifyJson(format === "ocsf" ? ocsfEvent(record, cursor) : record));
            else if (rows.push(rowOf(record)) === ROWS_PER_TABLE) await printTable(HEADINGS, rows.splice(0));
            if (file) file.cursor = cursor;
            if (++count === limit || stop.signal.aborted) break;
          }
          if (rows.length > 0) await printTable(HEADINGS, rows);
          if (count === 0 && format === "table") remark("No record matches.");
        },
        { create: true },
      ).finally(() => file?.close());
    });
}

function rowOf(record: AuditRecord): TableCell[] {
  const regions = isRead(record) ? [record.home_region, record.client_region] : [null, null];
  return [record.time, record.outcome, record.operation, record.name, record.client, ...regions, record.code];
}
