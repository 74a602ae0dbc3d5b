import { type Command, Option } from "commander";
import { readOffline } from "../../app/offline.js";
import { csvPrinter } from "../../audit/csv.js";
import { isRelease } from "../../audit/record.js";
import { type RecordEvaluator, type AuditReport, type WhatIf, partsOf } from "../../audit/report.js";
import { loadConfig } from "../../config/index.js";
import { KeywardError } from "../../core/errors.js";
import { type ProposedGrants, judgeUnder } from "../../keychain/records/what-if.js";
import { command, jsonOption } from "../command.js";
import { exitStatus } from "../failure.js";
import { withAudit } from "../target/index.js";
import { counted, print, printJson, warn } from "../terminal.js";
import { describePeriod, printGroups, printHeading } from "./groups.js";
import { filterOf, withFilterOptions } from "./options.js";

const CSV_COLUMNS =
  "outcome count name client home_region server_region client_region rules code operation first_seen last_seen";

const printers = { table: printTables, json: printJson, csv: printCsv };

interface Options {
  readonly format: keyof typeof printers | "html";
  readonly whatIf?: string;
  readonly check?: boolean;
}

export function reportCommand(): Command {
  const report = command(
    "report",
    "Group denials, advisory violations, exceptions and crossings by entry, client and regions",
    "keyward audit report --since 2026-Q1 --until 2026-Q1",
    "keyward audit report --since 30d --format html > report.html",
    "keyward audit report --since 30d --what-if stricter.yaml --check",
  );
  return withFilterOptions(report)
    .addOption(
      new Option("--format <format>", "how to print it").choices([...Object.keys(printers), "html"]).default("table"),
    )
    .option("--what-if <config>", "judge the recorded releases by this configuration, and report what would change")
    .option("--check", "with --what-if, exit 3 if a recorded release would be refused or would fail")
    .addOption(jsonOption().implies({ format: "json" }))
    .action(async ({ format, whatIf, check }: Options, self: Command) => {
      const filter = filterOf(self);
      if (check && whatIf === undefined) {
        throw new KeywardError("invalid_request", "--check needs --what-if.", "Name the proposed configuration.");
      }
      const proposal = whatIf === undefined ? undefined : { name: whatIf, judge: await judgeOf(whatIf) };
      if (proposal && check) proposal.judge = exitingIfBroken(proposal.judge);
      if (format === "html") {
        const { htmlReport } = await import("../../audit/html/report.js");
        await print(await withAudit(self, (audit) => htmlReport(audit, filter, proposal)));
        return;
      }
      const [result, pruned] = await withAudit(self, (audit) =>
        Promise.all([
          proposal ? audit.whatIf(filter, proposal.judge) : audit.report(filter),
          audit.evidence.prunedUntil(filter),
        ]),
      );
      await printers[format](result);
      if (pruned) warn(`Records up to ${pruned} were pruned, and are not counted.`, "Look in an export of that time.");
      if (result.ungrouped > 0) {
        warn(`The groups leave out ${counted(result.ungrouped, "record")}.`, "Narrow the report with a filter.");
      }
    });
}

function exitingIfBroken(judge: RecordEvaluator): RecordEvaluator {
  return (record) => {
    const outcome = judge(record);
    if (!isRelease(outcome)) process.exitCode = exitStatus.refused;
    return outcome;
  };
}

/** Grants are judged for the clients that the proposal names, unless claims fill them: records keep no claims. */
async function judgeOf(file: string): Promise<RecordEvaluator> {
  const config = loadConfig({ file });
  const grants = new Map<string, ProposedGrants>();
  for (const { name, allow, workload } of config.api.clients) {
    const globs = allow.flat();
    if (globs.every((glob) => typeof glob === "string"))
      grants.set(name, { allow: globs, pinned: Object.keys(workload) });
  }
  const { entryCache } = await readOffline(config);
  return judgeUnder(config, entryCache.compileContext, ({ client, detail }) => {
    const [name = ""] = (typeof detail?.starter === "string" ? detail.starter : client).split("/");
    return grants.get(name);
  });
}

async function printTables(report: AuditReport | WhatIf): Promise<void> {
  const subject = "replayed" in report ? `${counted(report.replayed, "release")} judged again` : "Reads";
  await print(`${subject}, ${describePeriod(report.filter)}`);
  for (const { title, total, groups } of partsOf(report)) {
    await printHeading(`${title}: ${total.toLocaleString("en")}`);
    if (groups.length > 0) await printGroups(groups);
  }
}

async function printCsv(report: AuditReport): Promise<void> {
  const csv = await csvPrinter(CSV_COLUMNS.split(" "));
  await print((csv.heading + csv.print(partsOf(report).flatMap(({ groups }) => groups))).slice(0, -1));
}
