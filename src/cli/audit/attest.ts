import type { Command } from "commander";
import { describeJump } from "../../audit/clock-jumps.js";
import { type AttestRequest, type Attestation, attestExports } from "../../audit/evidence/attest.js";
import { NO_ROSTER, describeUnvouched } from "../../audit/evidence/report-exports.js";
import { readRoster } from "../../audit/evidence/roster.js";
import { KeywardError } from "../../core/errors.js";
import { parseShape } from "../../core/shape.js";
import { regionCountries } from "../../residency/settings.js";
import { command, jsonOption, listOption, pairsOption } from "../command.js";
import { exitStatus } from "../failure.js";
import { printTable } from "../table.js";
import { withAudit } from "../target/index.js";
import { counted, print, printJson, printable, styled, warn } from "../terminal.js";
import { describePeriod, printGroups, printHeading } from "./groups.js";
import { checkpointsIn, checkpointsOption, filterOf, withFilterOptions } from "./options.js";
import { UNVOUCHED_HINT } from "./witnesses.js";

const statusOf = { upheld: exitStatus.done, violated: exitStatus.refused, incomplete: exitStatus.failed };

interface Options {
  readonly home: string[];
  readonly onlyIn?: string[];
  readonly notIn?: string[];
  readonly country?: Record<string, string>;
  readonly roster?: string;
  readonly checkpoints?: string[];
  readonly json?: boolean;
}

export function attestCommand(): Command {
  const attest = command(
    "attest",
    "Show that secrets from one place stayed in another; exit 3 if one did not, 1 if the evidence has a gap",
    "keyward audit attest --home in:eu --only-in in:eu --since 2026-Q1 --until 2026-Q1 --roster roster.jsonl eu/ us/",
  )
    .argument("[directories...]", "the exports of every region; without any, this store alone")
    .addOption(
      listOption("--home <place>", "the secrets' homes: a region, a glob or in:eu (repeatable)").makeOptionMandatory(),
    )
    .addOption(listOption("--only-in <place>", "where they must have stayed (repeatable)"))
    .addOption(listOption("--not-in <place>", "where they must not have been (repeatable)"))
    .addOption(
      pairsOption("--country <region=code>", "the country of a region that the evidence gives none (repeatable)"),
    );
  return withFilterOptions(attest, ["since", "until"])
    .option("--roster <file>", "the writers that must be present, with their public keys")
    .addOption(checkpointsOption())
    .addOption(jsonOption())
    .action(async (directories: string[], options: Options, self: Command) => {
      const request = await requestOf(options, self);
      const attestation = await (directories.length > 0
        ? attestExports(directories, request)
        : withAudit(self, (audit) => audit.evidence.attest(request)));
      await (options.json ? printJson(attestation) : printAttestation(attestation, request));
      if (!request.roster) warn(NO_ROSTER, "Pass --roster.");
      if (attestation.verdict === "upheld" && attestation.unvouched > 0) {
        warn(describeUnvouched(attestation.unvouched), UNVOUCHED_HINT);
      }
      for (const jump of attestation.clock_jumps) warn(describeJump(jump));
      if (!attestation.findings_only && Object.values(attestation.releases).every((count) => count === 0)) {
        warn(
          "The evidence holds no release of a secret from those home regions.",
          "If you expected some, check the spelling of --home.",
        );
      }
      process.exitCode = statusOf[attestation.verdict];
    });
}

async function requestOf(options: Options, self: Command): Promise<AttestRequest> {
  const { home, onlyIn, notIn, country, roster, checkpoints } = options;
  if (!onlyIn && !notIn) {
    throw new KeywardError("invalid_request", "The claim names no place to test.", "Add --only-in or --not-in.");
  }
  const placesIn = (lists: string[]): string[] =>
    lists.flatMap((list) => list.split(",").map((place) => place.trim().toLowerCase()));
  return {
    ...filterOf(self),
    home: placesIn(home),
    onlyIn: onlyIn && placesIn(onlyIn),
    notIn: notIn && placesIn(notIn),
    countries: parseShape(regionCountries, country ?? {}, "invalid_request", ["--country"]),
    roster: roster === undefined ? undefined : await readRoster(roster),
    checkpoints: await checkpointsIn(checkpoints),
  };
}

async function printAttestation(attestation: Attestation, { home, notIn, onlyIn }: AttestRequest): Promise<void> {
  const { verdict, period, writers, releases, crossings, violations, gaps, assumed, unknown_home } = attestation;
  const barred = [onlyIn && `outside ${onlyIn.join(", ")}`, notIn && `in ${notIn.join(", ")}`]
    .filter(Boolean)
    .join(", ");
  await print(
    `Claim:     no secret from ${home.join(", ")} was released ${barred} or ${onlyIn ? "in " : ""}an unknown region`,
  );
  await print(`Period:    ${describePeriod(period)}`);
  await print(`Writers:   ${printable(writers.join(", ")) || "none"}`);
  await print(`Releases:  ${releases.strict} strict, ${releases.advisory} advisory, ${releases.none} with no policy`);
  if (attestation.findings_only)
    await print("Evidence:  findings, so releases that stayed in their country are not counted");
  if (attestation.excepted > 0)
    await print(`Excepted:  ${counted(attestation.excepted, "release")} under an exception`);
  const places = Object.entries(attestation.released_in).map(([region, count]) => `${count} in ${region}`);
  if (places.length > 0) await print(`In clear:  ${printable(places.join(", "))}`);
  const authors = Object.entries(attestation.authors).map(([region, count]) => `${count} in ${region}`);
  if (authors.length > 0) {
    await print(`Authors:   ${printable(authors.join(", "))}; ${attestation.withheld_from_authors} withheld from them`);
  }
  await print(`Crossings: ${crossings.paired} recorded at both ends, ${crossings.unpaired_count} at one`);
  await print(`Verdict:   ${styled(verdict === "upheld" ? "green" : "red", verdict, process.stdout)}`);
  if (violations.length > 0) {
    const shown = violations.length < attestation.violation_count ? `, of which the first ${violations.length}` : "";
    await printHeading(`${counted(attestation.violation_count, "release")} against the claim${shown}`);
    await printTable(
      ["time", "entry", "client", "home", "released in", "policy", "outcome", "request"],
      violations.map(({ time, name, client, home_region, region, residency, outcome, request_id, author }) => {
        const place = `${region ?? "unknown"}${author === undefined ? "" : ` (author ${author})`}`;
        return [time, name, client, home_region, place, residency, outcome, request_id];
      }),
    );
  }
  if (gaps.length > 0) await printHeading("Gaps in the evidence");
  for (const gap of gaps) await print(printable(gap));
  for (const [title, groups] of [
    ["Released to a client whose region is assumed", assumed],
    ["Released with no known home region", unknown_home],
  ] as const) {
    if (groups.length > 0) await printHeading(title).then(() => printGroups(groups));
  }
}
