import { jumpNotices, prunedNotice, verificationNotice } from "../../../audit/html/chains.js";
import { activityFigures } from "../../../audit/html/figures.js";
import { groupSections } from "../../../audit/html/groups.js";
import { html } from "../../../audit/html/markup.js";
import { badge, empty, link, period } from "../../../audit/html/parts.js";
import { sumOf } from "../../../audit/html/totals.js";
import { counted } from "../../../core/text.js";
import { downloadBar } from "../downloads.js";
import { auditForm, fixView, linksWithin, readsWithin } from "../filters.js";
import { readForm } from "../form.js";
import { type PageHandler, hrefOf } from "../page.js";
import { GLANCE } from "./chain.js";

const TITLE = "Overview";
const GROUPS_SHOWN = 25;
/** Counting allowed reads means reading them all, once. The groups come from an index, and need not wait for it. */
export const COUNTING_MS = 2_000;

export const overviewPage: PageHandler = async ({ query: { wait, ...typed }, services: { audit } }) => {
  const query = typed.since === undefined && typed.until === undefined ? { ...typed, since: "30d" } : typed;
  const { markup: form, value: given } = readForm(auditForm(""), query);
  if (!given) return { title: TITLE, body: form, status: 400 };

  const view = fixView(query, given, await audit.evidence.chains());
  const { filter } = view;
  const linkTo = linksWithin(view);
  const deadline = wait ? undefined : AbortSignal.timeout(COUNTING_MS);
  const activity = await audit.activity(filter, deadline).catch((error: unknown) => {
    if (error !== deadline?.reason) throw error;
    return undefined;
  });
  const ends = await audit.evidence.verifyEnds(GLANCE.count);
  const nothing = empty(
    html`No read matches. Try a longer period, or ${link(hrefOf("/records"), "see every record")}.`,
  );
  const figures = activity
    ? activityFigures(activity, linkTo, nothing)
    : html`<p class="notice brokered">
        This period has too many reads to count at once.
        ${link(hrefOf("", { ...query, wait: "yes" }), "Count them all")} for the totals, matrix and timeline; later
        visits are then quick. The groups below count the whole period.
      </p>`;
  const reads = activity && sumOf(activity.totals);
  const count = reads !== undefined && html`${link(reads > 0 ? linkTo({}) : undefined, counted(reads, "read"))}, `;
  const chain = link(hrefOf("/chain"), "Newest records checked");
  return {
    title: TITLE,
    lead: html`${count}${period(filter)}${ends.ok && badge("allowed", chain)}`,
    body: [
      !ends.ok && verificationNotice(ends, GLANCE.scope),
      prunedNotice(await audit.evidence.prunedUntil(filter)),
      jumpNotices(await audit.evidence.clockJumps(given)),
      form,
      downloadBar(view.query, readsWithin(view)),
      figures,
      activity?.matrix.length !== 0 && groupSections(await audit.report(filter), linkTo, GROUPS_SHOWN),
    ],
  };
};
