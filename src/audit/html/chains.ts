import { counted } from "../../core/text.js";
import { type ClockJump, describeJump } from "../clock-jumps.js";
import type { Verification } from "../evidence/faults.js";
import type { ChainState } from "../evidence/index.js";
import { type HtmlContent, type Markup, html } from "./markup.js";
import { type TableColumn, code, facts, number, quiet, table, time } from "./parts.js";

/** `scope` says which records were checked, as in "the last 1,000 of each chain". */
export function verdict({ ok, count, faults }: Verification, scope: string): Markup {
  if (ok) return html`<p class="notice allowed"><b>Intact.</b> Checked ${counted(count, "record")}: ${scope}.</p>`;
  return html`<div class="notice denied" role="alert">
    <b>Altered.</b> The log is not as it was written, so figures drawn from it may be wrong.
    <ul>
      ${faults.map(({ message }) => html`<li>${message}</li>`)}
    </ul>
  </div>`;
}

/** Says how far a cut tail would show, after a verification that read the checkpoints outside the store. */
export function outsideWitness({ chains }: Verification): HtmlContent {
  const vouched = chains.flatMap(({ writer, vouched_seq: seq }) =>
    seq === null ? [] : [`${writer} up to record ${number(seq)}`],
  );
  return vouched.length > 0
    ? `Checkpoints outside the store vouch for ${vouched.join(", ")}.`
    : html`No checkpoint from outside the store was at hand, so a cut tail would not show. Set
      ${code("audit.checkpoints.copy_to")}.`;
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
