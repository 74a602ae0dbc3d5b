import { counted } from "../../core/text.js";
import { type Group, groupId } from "../groups.js";
import { type ReportSection, type AuditReport, partsOf } from "../report.js";
import { isoTime } from "../times.js";
import { type HtmlContent, type Markup, html } from "./markup.js";
import {
  type TableColumn,
  type Linker,
  badge,
  codes,
  empty,
  link,
  noLinks,
  number,
  quiet,
  region,
  screenAndPaper,
  section,
  table,
  time,
} from "./parts.js";

const GROUPS_ON_PAPER = 1_000;

/** Each section of a report as a table of its `limit` largest groups. */
export function groupSections(report: AuditReport, linkTo: Linker, limit = Infinity): HtmlContent {
  const { outcome: wanted } = report.filter;
  // A what-if filters by the recorded outcome, and its sections are by the proposed one.
  const parts = partsOf(report).filter(
    ({ outcomes }) => "replayed" in report || (wanted?.some((one) => outcomes.includes(one)) ?? true),
  );
  return parts.map((part) => groupSection(part, linkTo, limit));
}

function groupSection({ outcomes, title, total, groups }: ReportSection, linkTo: Linker, limit: number): Markup {
  const heading = badge(outcomes[0], title);
  if (groups.length === 0) return section(heading, false, empty("None."));
  const largest = (count: number, linker: Linker): Markup => {
    const shown = groups.slice(0, count);
    const omitted = total - shown.reduce((sum, group) => sum + group.count, 0);
    return html`<div class="groups">${table(title, columnsFor(linker), shown)}</div>
      ${omitted > 0 && empty(`Smaller groups hold ${counted(omitted, "more read")}. Narrow the filter, or download the groups as CSV.`)}`;
  };
  const href = linkTo({ outcome: outcomes, crossing: outcomes.includes("allowed") ? "true" : undefined });
  return section(
    heading,
    link(href, `${counted(total, "read")} in ${counted(groups.length, "group")}`),
    groups.length > limit
      ? screenAndPaper(largest(limit, linkTo), largest(GROUPS_ON_PAPER, noLinks))
      : largest(limit, linkTo),
  );
}

function columnsFor(linkTo: Linker): TableColumn<Group>[] {
  // The id alone picks the group. The names are there for the reader, where a filter can spell them.
  const spelled = (name: string): string | undefined => (/^[!-~]{1,100}$/.test(name) ? name : undefined);
  const hrefOf = (group: Group): string | undefined =>
    linkTo({
      since: group.first_seen,
      until: isoTime(Date.parse(group.last_seen) + 1),
      outcome: [group.outcome],
      entry: spelled(group.name),
      client: spelled(group.client),
      crossing: group.outcome === "allowed" ? "true" : undefined,
      group: groupId(group),
    });
  return [
    { heading: "Reads", class: "number", cell: (group) => link(hrefOf(group), html`<b>${number(group.count)}</b>`) },
    { heading: "Entry", class: "name", cell: (group) => link(hrefOf(group), group.name) },
    { heading: "Client", class: "name", cell: ({ client }) => client },
    { heading: "Home", cell: ({ home_region }) => region(home_region) },
    { heading: "Server", cell: ({ server_region }) => region(server_region) },
    { heading: "Client in", cell: ({ client_region }) => region(client_region) },
    { heading: "Under", class: "name", cell: reasonOf },
    { heading: "First seen", cell: ({ first_seen }) => time(first_seen, "minute") },
    { heading: "Last seen", cell: ({ last_seen }) => time(last_seen, "minute") },
  ];
}

function reasonOf({ outcome, code: error, rules }: Group): HtmlContent {
  if (outcome === "forbidden") return quiet(error === "destination_forbidden" ? "its destinations" : "access rules");
  if (rules.length > 0) return codes(rules);
  return quiet(outcome === "allowed" ? "no policy against it" : "the entry's policy");
}
