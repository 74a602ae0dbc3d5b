import { type Command, Option } from "commander";
import { readOffline } from "../../app/offline.js";
import { describeJump } from "../../audit/clock-jumps.js";
import {
  type ExportsReport,
  NO_ROSTER,
  describeUnvouched,
  reportExports,
} from "../../audit/evidence/report-exports.js";
import { readRoster } from "../../audit/evidence/roster.js";
import { isRelease } from "../../audit/record.js";
import { reportCsv } from "../../audit/report-csv.js";
import { type RecordEvaluator, type AuditReport, type WhatIf, partsOf } from "../../audit/report.js";
import { loadConfig } from "../../config/index.js";
import { KeywardError } from "../../core/errors.js";
import { type ProposedGrants, judgeUnder } from "../../keychain/records/what-if.js";
import { command, jsonOption } from "../command.js";
import { exitStatus } from "../failure.js";
import { withAudit } from "../target/index.js";
import { counted, print, printJson, warn } from "../terminal.js";
import { describePeriod, printGroups, printHeading } from "./groups.js";
import { checkpointsIn, checkpointsOption, filterOf, withFilterOptions } from "./options.js";
import { UNVOUCHED_HINT } from "./witnesses.js";

const printCsv = async (report: AuditReport): Promise<void> => print((await reportCsv(report)).slice(0, -1));
const printers = { table: printTables, json: printJson, csv: printCsv };

interface Options {
  readonly format: keyof typeof printers | "html";
  readonly whatIf?: string;
  readonly check?: boolean;
  readonly roster?: string;
  readonly checkpoints?: string[];
}

export function reportCommand(): Command {
  const report = command(
    "report",
    "Group denials, advisory violations, exceptions and crossings by entry, client and regions",
    "keyward audit report --since 2026-Q1 --until 2026-Q1",
    "keyward audit report --since 30d --format html > report.html",
    "keyward audit report --since 30d --what-if stricter.yaml --check",
    "keyward audit report eu/ us/ --roster roster.jsonl",
  ).argument("[directories...]", "exports to verify and report on together; no store or configuration is needed");
  return withFilterOptions(report)
    .addOption(
      new Option("--format <format>", "how to print it").choices([...Object.keys(printers), "html"]).default("table"),
    )
    .option("--what-if <config>", "judge the recorded releases by this configuration, and report what would change")
    .option("--check", "with --what-if, exit 3 if a recorded release would be refused or would fail")
    .option("--roster <file>", "with directories, the writers that must be present, with their public keys")
    .addOption(checkpointsOption())
    .addOption(jsonOption().implies({ format: "json" }))
    .action(async (directories: string[], options: Options, self: Command) => {
      if (directories.length > 0) return printExportsReport(directories, options, self);
      const { format, whatIf, check, roster, checkpoints } = options;
      if (roster ?? checkpoints) {
        const message = "--roster and --checkpoints apply to exports.";
        throw new KeywardError("invalid_request", message, "Name their directories, or run `keyward audit verify`.");
      }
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
      const [result, pruned, jumps] = await withAudit(self, (audit) =>
        Promise.all([
          proposal ? audit.whatIf(filter, proposal.judge) : audit.report(filter),
          audit.evidence.prunedUntil(filter),
          audit.evidence.clockJumps(filter),
        ]),
      );
      await printers[format](result);
      if (pruned) warn(`Records up to ${pruned} were pruned, and are not counted.`, "Look in an export of that time.");
      for (const jump of jumps) warn(describeJump(jump));
      warnOfUngrouped(result);
    });
}

async function printExportsReport(directories: readonly string[], options: Options, self: Command): Promise<void> {
  const { format, whatIf, check } = options;
  if (whatIf !== undefined || check) {
    throw new KeywardError("invalid_request", "--what-if reads a store, and no export.", "Leave out the directories.");
  }
  const roster = options.roster === undefined ? undefined : await readRoster(options.roster);
  const checkpoints = await checkpointsIn(options.checkpoints);
  const result = await reportExports(directories, filterOf(self), { roster, checkpoints });
  if (format !== "html") await printers[format](result);
  else await print((await import("../../audit/html/exports-report.js")).htmlExportsReport(result, directories));
  if (!roster) warn(NO_ROSTER, "Pass --roster.");
  if (result.gaps.length === 0 && result.unvouched > 0) warn(describeUnvouched(result.unvouched), UNVOUCHED_HINT);
  for (const message of [...result.gaps, ...result.clock_jumps.map(describeJump)]) warn(message);
  warnOfUngrouped(result);
  if (result.gaps.length > 0) process.exitCode = exitStatus.failed;
}

function warnOfUngrouped({ ungrouped }: AuditReport): void {
  if (ungrouped > 0) warn(`The groups leave out ${counted(ungrouped, "record")}.`, "Narrow the report with a filter.");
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

async function printTables(report: AuditReport | WhatIf | ExportsReport): Promise<void> {
  const subject = "replayed" in report ? `${counted(report.replayed, "release")} judged again` : "Reads";
  const evidence = "gaps" in report ? (report.gaps.length > 0 ? ", from INCOMPLETE evidence" : ", verified") : "";
  await print(`${subject}, ${describePeriod("period" in report ? report.period : report.filter)}${evidence}`);
  for (const { title, total, groups } of partsOf(report)) {
    await printHeading(`${title}: ${total.toLocaleString("en")}`);
    if (groups.length > 0) await printGroups(groups);
  }
}
