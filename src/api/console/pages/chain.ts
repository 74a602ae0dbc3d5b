import type { Verification } from "../../../audit/evidence/faults.js";
import {
  chainTable,
  jumpNotices,
  outsideWitness,
  verificationNotice,
  witnessSection,
} from "../../../audit/html/chains.js";
import { type HtmlContent, type Markup, html } from "../../../audit/html/markup.js";
import { type TableColumn, badge, code, link, section, table } from "../../../audit/html/parts.js";
import { counted } from "../../../core/text.js";
import { exportButton } from "../downloads.js";
import { type PageHandler, hrefOf } from "../page.js";

export const GLANCE = { count: 1_000, scope: "the start and the newest of each chain, and its last checkpoint" };

/** A log of this many records is verified whole within a second. */
const SMALL_LOG = 10_000;

const COMMANDS = `keyward audit key > roster.jsonl
keyward audit export --since 30d --out evidence/
keyward audit verify evidence/ --key roster.jsonl`;

export const chainPage: PageHandler = async ({ query, services: { audit } }) => {
  const { evidence } = audit;
  const chains = await evidence.chains();
  const size = chains.reduce((sum, { head, pruned }) => sum + (head?.seq ?? 0) - (pruned?.seq ?? 0), 0);
  const isWhole = query.verify === "all" || size <= SMALL_LOG;
  const verification = await (isWhole ? evidence.verify() : evidence.verifyEnds(GLANCE.count, { askWitnesses: true }));
  const offer = html`${link(hrefOf("/chain", { verify: "all" }), "Verify every record")}. That reads the whole log.`;
  return {
    title: "Chain",
    lead: "Each record holds the hash of the one before, and the newest is signed at intervals",
    body: [
      verificationNotice(verification, isWhole ? "the whole log" : GLANCE.scope),
      jumpNotices(await evidence.clockJumps()),
      section("What was checked", !isWhole && offer, coverageTable(verification, isWhole)),
      witnessSection(verification),
      section(
        "Writers",
        `${counted(chains.length, "chain")}: each process that writes at the same time has one`,
        chainTable(chains),
      ),
      checkItYourself(),
    ],
  };
};

interface Coverage {
  readonly change: string;
  readonly state: keyof typeof TONES;
  readonly note?: HtmlContent;
}

const TONES = { Checked: "allowed", "Partly checked": "advisory", "Not checked": "failed" };

const COVERAGE_COLUMNS: readonly TableColumn<Coverage>[] = [
  { heading: "Here", cell: ({ state }) => badge(TONES[state], state) },
  { heading: "Change", class: "name", cell: ({ change }) => change },
  { heading: "How far", class: "name", cell: ({ note }) => note },
];

function coverageTable(verification: Verification, isWhole: boolean): Markup {
  const { chains, unchecked } = verification;
  const unvouched = chains.filter(({ vouched_seq }) => vouched_seq === null).map(({ writer }) => writer);
  const isAnyVouched = unvouched.length < chains.length;
  return table("What was checked", COVERAGE_COLUMNS, [
    {
      change: "A record edited, deleted, inserted or moved",
      state: unchecked > 0 ? "Partly checked" : "Checked",
      note: unchecked > 0 ? `All but ${counted(unchecked, "older record")}.` : "Every record.",
    },
    {
      change: "A kept policy edited",
      state: isWhole ? "Checked" : "Not checked",
      note: isWhole ? "Every policy, by its digest." : "Only when every record is verified.",
    },
    {
      change: "The log rewritten, its tail cut, or the store put back to an older state",
      state: !isAnyVouched ? "Not checked" : unvouched.length > 0 ? "Partly checked" : "Checked",
      note: [
        outsideWitness(verification),
        isAnyVouched && unvouched.length > 0 && ` None vouches for ${unvouched.join(", ")}.`,
      ],
    },
    {
      change: "Records after the last checkpoint cut off",
      state: "Not checked",
      note: "Nothing has signed them yet.",
    },
    {
      change: "A secret read from its provider without keyward",
      state: "Not checked",
      note: "See the provider's own log.",
    },
  ]);
}

function checkItYourself(): Markup {
  return section("Check it yourself", "This page is the server's own word. An export needs only the public key.", [
    html`<p class="empty">
      Run these beside the server's configuration, or anywhere with ${code("KEYWARD_URL")} and ${code("KEYWARD_TOKEN")}
      set.
    </p>`,
    html`<pre>${COMMANDS}</pre>`,
    html`<div class="downloads" role="group" aria-label="Downloads">
      <span class="quiet">Download</span>
      <a href="${hrefOf("/download/roster")}">Roster</a>
      ${exportButton("Signed findings", { findings: "true" })}
      ${exportButton("Signed export of 30 days", { since: "30d" })}
      <a href="${hrefOf("/download/report")}">HTML report</a>
    </div>`,
  ]);
}
