import type { TimeBounds } from "../../audit/filter.js";
import type { Group } from "../../audit/groups.js";
import { printTable } from "../table.js";
import { print, styled } from "../terminal.js";

export function printHeading(title: string): Promise<void> {
  return print(`\n${styled("bold", title, process.stdout)}`);
}

export function printGroups(groups: readonly Group[]): Promise<void> {
  return printTable(
    ["count", "outcome", "entry", "client", "home", "server", "client region", "rules", "first seen", "last seen"],
    groups.map((group) => [
      group.count,
      group.outcome,
      group.name,
      group.client,
      group.home_region,
      group.server_region,
      group.client_region ?? "unknown",
      group.rules.join(", "),
      toTheSecond(group.first_seen),
      toTheSecond(group.last_seen),
    ]),
  );
}

export function describePeriod({ since, until }: TimeBounds): string {
  return `from ${since ? toTheSecond(since) : "the first record"} until ${until ? toTheSecond(until) : "now"}`;
}

function toTheSecond(time: string): string {
  return time.replace(/\.\d+Z$/, "Z");
}
