import { counted } from "../../core/text.js";
import { UNKNOWN_REGION } from "../filter.js";
import type { Group } from "../groups.js";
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
  number,
  quiet,
  region,
  section,
  table,
  time,
} from "./parts.js";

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
  const shown = groups.slice(0, limit);
  const omitted = total - shown.reduce((sum, { count }) => sum + count, 0);
  // No filter picks the allowed reads that crossed a border from the others.
  const href = groups.some(({ outcome }) => outcome === "allowed") ? undefined : linkTo({ outcome: [outcomes[0]] });
  return section(
    heading,
    link(href, `${counted(total, "read")} in ${counted(groups.length, "group")}`),
    html`<div class="groups">${table(title, columnsFor(linkTo), shown)}</div>
      ${omitted > 0 && empty(`Smaller groups hold ${counted(omitted, "more read")}. Narrow the filter to see them.`)}`,
  );
}

function columnsFor(linkTo: Linker): TableColumn<Group>[] {
  const hrefOf = (group: Group): string | undefined =>
    linkTo({
      since: group.first_seen,
      until: isoTime(Date.parse(group.last_seen) + 1),
      outcome: [group.outcome],
      operation: [group.operation],
      entry: group.name,
      client: group.client,
      home_region: group.home_region ?? UNKNOWN_REGION,
      client_region: group.client_region ?? UNKNOWN_REGION,
    });
  return [
    { heading: "Reads", class: "number", cell: ({ count }) => html`<b>${number(count)}</b>` },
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
  if (outcome === "forbidden")
    return quiet(error === "destination_forbidden" ? "its destinations" : "the client's grants");
  if (rules.length > 0) return codes(rules);
  return quiet(outcome === "allowed" ? "no policy against it" : "the entry's policy");
}
