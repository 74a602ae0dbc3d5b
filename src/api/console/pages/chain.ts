import { chainTable, outsideWitness, verdict } from "../../../audit/html/chains.js";
import { html } from "../../../audit/html/markup.js";
import { code, link, section } from "../../../audit/html/parts.js";
import { type PageHandler, hrefOf } from "../page.js";

export const GLANCE = { count: 1_000, scope: "the newest of each chain, and the signature of its last checkpoint" };

export const chainPage: PageHandler = async ({ query, services: { audit } }) => {
  const isThorough = query.verify === "all";
  const verification = await (isThorough ? audit.evidence.verify() : audit.evidence.verifyEnds(GLANCE.count));
  const offer = html`${link(hrefOf("/chain", { verify: "all" }), "Verify every record")}, also against the checkpoints
  outside the store. That reads the whole log.`;
  return {
    title: "Chain",
    lead: "Each record holds the hash of the one before, and the newest is signed at intervals",
    body: [
      verdict(verification, isThorough ? "the whole log" : GLANCE.scope),
      html`<p class="quiet">${isThorough ? outsideWitness(verification) : offer}</p>`,
      section(
        "Writers",
        "Each process that writes at the same time has a chain",
        chainTable(await audit.evidence.chains()),
      ),
      section(
        "Check it yourself",
        html`This page is the server's own word. An export needs only the public key, which ${code("keyward audit key")}
        prints.`,
        html`<pre>
${"keyward audit export --since 30d --out evidence/\nkeyward audit verify evidence/ --key roster.jsonl"}</pre>`,
      ),
    ],
  };
};
