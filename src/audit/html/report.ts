import { counted } from "../../core/text.js";
import { type Activity, ActivityCounts } from "../activity.js";
import type { AuditFilter } from "../filter.js";
import type { AuditLog } from "../index.js";
import type { RecordEvaluator, AuditReport, WhatIf } from "../report.js";
import { isoTime } from "../times.js";
import { chainTable, jumpNotices, outsideWitness, prunedNotice, verificationNotice, witnessSection } from "./chains.js";
import { layoutWith, wordmark } from "./document.js";
import { activityFigures } from "./figures.js";
import { groupSections } from "./groups.js";
import { html } from "./markup.js";
import { code, empty, facts, noLinks, period, section, selectionOf, time } from "./parts.js";
import { STYLE } from "./style.js";

export interface ReportSource extends Pick<AuditLog, "report" | "whatIf" | "activity"> {
  readonly evidence: Pick<AuditLog["evidence"], "verify" | "chains" | "prunedUntil" | "clockJumps">;
}

/** A configuration to judge the recorded releases by. */
export interface Proposal {
  readonly name: string;
  readonly judge: RecordEvaluator;
}

/** One file with no script and no outside asset. It verifies the records of its period, and says what it found. */
export async function htmlReport(audit: ReportSource, filter: AuditFilter, proposal?: Proposal): Promise<string> {
  const now = isoTime(Date.now());
  // Every figure then counts the same records, however many are written meanwhile.
  const fixed = { ...filter, until: filter.until !== undefined && filter.until < now ? filter.until : now };
  const { report, activity } = proposal ? await replay(audit, fixed, proposal.judge) : await count(audit, fixed);
  const verification = await audit.evidence.verify({}, fixed);
  const chains = await audit.evidence.chains();
  const title = proposal ? "What would change" : "Residency report";
  const replayed = "replayed" in report && counted(report.replayed, "release");
  const nothing = empty(proposal ? "No recorded release would have another outcome." : "No read matches.");
  return layoutWith(STYLE).page(
    title,
    html`<main class="report">
      <p class="wordmark">${wordmark}</p>
      <h1>${title}</h1>
      ${facts([
        ["Period", html`${period(fixed)} UTC`],
        ["Filters", selectionOf(filter)],
        [
          "Proposal",
          proposal &&
            html`${code(proposal.name)}, on ${replayed}. Only those whose outcome would change are counted below.`,
        ],
        ["Made", html`${time(now)} UTC`],
      ])}
      ${verificationNotice(verification, "all of the period, whatever the filters")}
      ${jumpNotices(await audit.evidence.clockJumps(filter))} ${prunedNotice(await audit.evidence.prunedUntil(filter))}
      ${activityFigures(activity, noLinks, nothing)} ${groupSections(report, noLinks)}
      ${section("The chain", outsideWitness(verification), chainTable(chains))} ${witnessSection(verification)}
      <footer>
        This page is not signed. For evidence that you can check yourself, ask for ${code("keyward audit export")}.
      </footer>
    </main>`,
  );
}

interface Counted {
  readonly report: AuditReport | WhatIf;
  readonly activity: Activity;
}

async function count(audit: ReportSource, filter: AuditFilter): Promise<Counted> {
  return { report: await audit.report(filter), activity: await audit.activity(filter) };
}

async function replay(audit: ReportSource, filter: AuditFilter, judge: RecordEvaluator): Promise<Counted> {
  const changes = new ActivityCounts();
  const report = await audit.whatIf(filter, (record) => {
    const outcome = judge(record);
    if (outcome !== record.outcome) changes.add({ ...record, outcome });
    return outcome;
  });
  return { report, activity: changes.activity() };
}
