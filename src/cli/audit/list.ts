import { type Command, Option } from "commander";
import { type AuditRecord, isRead } from "../../audit/record.js";
import { stringifyJson } from "../../core/json.js";
import { command, jsonOption, positiveInteger } from "../command.js";
import { onSignals } from "../signals.js";
import { type TableCell, printTable } from "../table.js";
import { withAudit } from "../target/index.js";
import { serverUrl } from "../target/server-url.js";
import { print, remark, warn } from "../terminal.js";
import { filterOf, hasStore, withFilterOptions } from "./options.js";

const HEADINGS = ["time", "outcome", "operation", "entry", "client", "home", "client region", "code"];
const ROWS_PER_TABLE = 1_000;

interface Options {
  readonly json?: boolean;
  readonly follow?: boolean;
  readonly limit?: number;
}

export function listCommand(): Command {
  const list = command(
    "list",
    "List audit records, oldest first",
    "keyward audit list --outcome denied --since 30d",
    "keyward audit list --follow --since 5m",
  );
  return withFilterOptions(list)
    .option("--limit <count>", "stop after this many records", positiveInteger)
    .addOption(new Option("--follow", "wait for new records, and print JSON").implies({ json: true }))
    .addOption(jsonOption())
    .action(async ({ json, follow, limit = Infinity }: Options, self: Command) => {
      const filter = filterOf(self);
      if (!follow && serverUrl(self) === undefined && !hasStore(self)) {
        warn("There is no store here, and so no record.", "Name the configuration with --config.");
        return;
      }
      const stop = new AbortController();
      if (follow) onSignals(["SIGINT", "SIGTERM"], () => stop.abort());
      await withAudit(
        self,
        async (audit) => {
          const rows: TableCell[][] = [];
          let count = 0;
          for await (const record of audit.records(filter, follow ? stop.signal : undefined)) {
            if (json) await print(stringifyJson(record));
            else if (rows.push(rowOf(record)) === ROWS_PER_TABLE) await printTable(HEADINGS, rows.splice(0));
            if (++count === limit || stop.signal.aborted) break;
          }
          if (rows.length > 0) await printTable(HEADINGS, rows);
          if (count === 0 && !json) remark("No record matches.");
        },
        { create: true },
      );
    });
}

function rowOf(record: AuditRecord): TableCell[] {
  const regions = isRead(record) ? [record.home_region, record.client_region] : [null, null];
  return [record.time, record.outcome, record.operation, record.name, record.client, ...regions, record.code];
}
