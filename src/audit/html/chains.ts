import { counted } from "../../core/text.js";
import { type ClockJump, describeJump } from "../clock-jumps.js";
import type { Verification } from "../evidence/faults.js";
import type { ChainState } from "../evidence/index.js";
import { describeLoss } from "../witness/statements.js";
import type { WitnessStatus } from "../witness/witnesses.js";
import { type HtmlContent, type Markup, html } from "./markup.js";
import { type TableColumn, badge, code, facts, number, quiet, section, table, time } from "./parts.js";

/** `scope` says which records were checked, as in "the last 1,000 of each chain". */
export function verificationNotice(verification: Verification, scope: string): Markup {
  const { ok, count, faults, losses } = verification;
  if (ok) {
    const [tone, headline] = headlineOf(verification);
    return html`<p class="notice ${tone}">
      <b>${headline}</b> Checked ${counted(count, "record")}: ${scope}. ${losses.map(describeLoss).join(" ")}
    </p>`;
  }
  return html`<div class="notice denied" role="alert">
    <b>Altered.</b> The log is not as it was written, so figures drawn from it may be wrong.
    <ul>
      ${faults.map(({ message }) => html`<li>${message}</li>`)}
    </ul>
  </div>`;
}

/** A bare "Intact" needs every record read, and a checkpoint from outside the store for each chain. */
function headlineOf({ count, unchecked, chains, losses }: Verification): [tone: string, headline: string] {
  if (unchecked > 0) return ["advisory", `Partly checked: ${counted(unchecked, "record")} not read.`];
  if (losses.length > 0) return ["advisory", "Unaltered, but records were lost."];
  if (count === 0) return ["advisory", "Nothing to check."];
  const isVouched = chains.every(({ vouched_seq }) => vouched_seq !== null);
  return isVouched ? ["allowed", "Intact."] : ["advisory", "Intact as far as the store shows."];
}

const WITNESS_TONES = { agrees: "allowed", disagrees: "denied", unreachable: "advisory" };

const WITNESS_COLUMNS: readonly TableColumn<WitnessStatus>[] = [
  { heading: "Region", cell: ({ region }) => region },
  {
    heading: "State",
    cell: ({ state, checkpoints }) =>
      state === "agrees" && checkpoints.length === 0
        ? badge("advisory", "holds nothing")
        : badge(WITNESS_TONES[state], state),
  },
  { heading: "Not yet witnessed", class: "number", cell: ({ unwitnessed }) => counted(unwitnessed, "record") },
  { heading: "Since", cell: ({ unwitnessed_since: since }) => since && time(since) },
  {
    heading: "Answer",
    class: "name",
    cell: ({ message, other_logs: logs }) => [
      message,
      logs.length > 0 &&
        html` <b>It has also had ${logs.join(", ")} from this region, so a store may have been replaced.</b>`,
    ],
  },
];

export function witnessSection({ witnesses }: Verification): HtmlContent {
  const note = "The regions that keep and countersign this log's checkpoints";
  return witnesses.length > 0 && section("Witnesses", note, table("Witnesses", WITNESS_COLUMNS, witnesses));
}

/** Says how far a cut tail would show, after a verification that read the checkpoints outside the store. */
export function outsideWitness({ chains }: Verification): HtmlContent {
  const vouched = chains.flatMap(({ writer, vouched_seq: seq }) =>
    seq === null ? [] : [`${writer} up to record ${number(seq)}`],
  );
  return vouched.length > 0
    ? `Checkpoints outside the store vouch for ${vouched.join(", ")}.`
    : html`No checkpoint from outside the store was at hand, so a cut tail would not show. Witnesses keep them, and so
      does ${code("audit.checkpoints.copy_to")}.`;
}

export function jumpNotices(jumps: readonly ClockJump[]): HtmlContent {
  return jumps.map((jump) => html`<p class="notice advisory">${describeJump(jump)}</p>`);
}

/** A verified period may still lack the records that were pruned on purpose. */
export function prunedNotice(latest: string | undefined): HtmlContent {
  return (
    latest &&
    html`<p class="notice advisory">
      <b>Incomplete.</b> Records up to ${time(latest)} were pruned, and are not counted.
    </p>`
  );
}

const COLUMNS: readonly TableColumn<ChainState>[] = [
  { heading: "Writer", cell: ({ writer }) => code(writer) },
  { heading: "Newest record", class: "number", cell: ({ head }) => (head ? number(head.seq) : quiet("none")) },
  { heading: "Written", cell: ({ head }) => head && time(head.time) },
  {
    heading: "Signed up to",
    class: "number",
    cell: ({ checkpoint }) => (checkpoint ? number(checkpoint.seq) : quiet("not yet")),
  },
  { heading: "Pruned up to", class: "number", cell: ({ pruned }) => (pruned ? number(pruned.seq) : quiet("never")) },
  { heading: "Hash of the newest", class: "name", cell: ({ head }) => code(head?.hash) },
];

export function chainTable(chains: readonly ChainState[]): HtmlContent {
  return [table("Chains", COLUMNS, chains), facts([["Public key", code(chains[0]?.public_key)]])];
}
