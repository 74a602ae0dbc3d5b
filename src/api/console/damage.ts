import { DamagedRecord } from "../../audit/damaged-record.js";
import { verificationNotice } from "../../audit/html/chains.js";
import { type HtmlContent, html } from "../../audit/html/markup.js";
import { link } from "../../audit/html/parts.js";
import { KeywardError } from "../../core/errors.js";
import { type PageHandler, hrefOf } from "./page.js";

const MAX_NAMED = 20;

/** Names the rows that could not be read, and says what that means for the page. */
export function damageNotice(damaged: readonly DamagedRecord[], effect: string): HtmlContent {
  const messages = [...new Set(damaged.map(({ message }) => message))];
  if (messages.length === 0) return false;
  return html`<p class="notice denied" role="alert">
    <b>Altered.</b> ${messages.slice(0, MAX_NAMED).join(" ")} ${messages.length > MAX_NAMED && "So are others."}
    ${effect} ${link(hrefOf("/chain", { verify: "all" }), "Verify every record")}.
  </p>`;
}

/** A damaged record is a finding to show, and no outage. */
export function namingDamage(title: string, page: PageHandler): PageHandler {
  return (request) =>
    page(request).catch(async (error: unknown) => {
      if (error instanceof DamagedRecord)
        return { title, body: damageNotice([error], "This page cannot be made without it.") };
      if (error instanceof KeywardError) throw error;
      // A column that holds the wrong type fails wherever it is first used. The verifier finds its row.
      const verification = await request.services.audit.evidence.verify();
      if (verification.ok) throw error;
      return { title, body: verificationNotice(verification, "the whole log") };
    });
}
