import { layoutWith, wordmark } from "../../audit/html/document.js";
import { type HtmlContent, type Markup, html } from "../../audit/html/markup.js";
import { code, time } from "../../audit/html/parts.js";
import { STYLE } from "../../audit/html/style.js";
import { type Caller, type Role, hasRole } from "../../core/caller.js";
import { ROOT, type PageView, hrefOf } from "./page.js";
import { RUN_STYLE } from "./run-style.js";
import { CONSOLE_STYLE } from "./style.js";

const layout = layoutWith(STYLE + CONSOLE_STYLE + RUN_STYLE);

export const HEADERS = {
  "cache-control": "no-store",
  "content-security-policy": `${layout.policy}; frame-ancestors 'none'`,
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
};

const TABS: readonly { label: string; path: string; role?: Role }[] = [
  { label: "Overview", path: "", role: "audit" },
  { label: "Records", path: "/records", role: "audit" },
  { label: "Chain", path: "/chain", role: "audit" },
  { label: "Executions", path: "/executions" },
  { label: "Schedules", path: "/schedules" },
];

export interface Viewer {
  /** Undefined on the page of a request that was not accepted. */
  readonly caller: Caller | undefined;
  readonly hasSession: boolean;
  readonly path: string;
}

export function framed({ title, lead, body }: PageView, { caller, hasSession, path }: Viewer): string {
  const here = `/${path.split("/")[2] ?? ""}`.replace(/\/$/, "");
  const tabs = TABS.filter(({ role }) => caller && (!role || hasRole(caller, role))).map(
    (tab) =>
      html`<a href="${hrefOf(tab.path)}" aria-current="${tab.path === here ? "page" : "false"}">${tab.label}</a>`,
  );
  return layout.page(
    title,
    html`<a class="skip" href="#content">Skip to the content</a>
      <header class="masthead">
        <a class="wordmark" href="${ROOT}">${wordmark}</a>
        <nav aria-label="Pages">${tabs}</nav>
        <span class="quiet">${caller?.name}</span>
        ${hasSession && html`<form method="post" action="${hrefOf("/sign-out")}"><button class="plain">Sign out</button></form>`}
      </header>
      <main id="content" tabindex="-1">
        <header>
          <h1>${title}</h1>
          ${lead && html`<p>${lead}</p>`}
        </header>
        <p class="print-only quiet">As of ${time(new Date().toISOString())} UTC</p>
        ${body}
        <footer>Times are in UTC. The console shows no secret.</footer>
      </main>`,
  );
}

/** keyward's messages set names in backticks. */
export function prose(text: string): HtmlContent {
  return text.split("`").map((part, index) => (index % 2 === 1 ? code(part) : part));
}

export function problem({ message, hint }: { message: string; hint: string }): Markup {
  return html`<p class="notice denied" id="problem" role="alert"><b>${prose(message)}</b> ${prose(hint)}</p>`;
}

export function signInPage(next: string, refusal?: { message: string; hint: string }): string {
  return layout.page(
    "Sign in",
    html`<main class="sign-in">
      <p class="wordmark">${wordmark}</p>
      <h1>Sign in</h1>
      <form method="post" action="${hrefOf("/sign-in")}">
        <input type="hidden" name="next" value="${next}" />
        <label
          >Token
          <input
            type="password"
            name="token"
            autocomplete="current-password"
            aria-describedby="problem about"
            required
            autofocus
        /></label>
        <button>Sign in</button>
      </form>
      ${refusal && problem(refusal)}
      <p class="quiet" id="about">
        Use the token of a client with the role ${code("audit")} or ${code("execute")}. If no client is configured,
        there is one in ${code("admin.token")} in the data directory.
      </p>
    </main>`,
  );
}

export function pager(newest: string | undefined, older: string | undefined): HtmlContent {
  if (!newest && !older) return false;
  return html`<nav class="pager" aria-label="More of the list">
    ${newest && html`<a href="${newest}">← Newest</a>`}${older && html`<a href="${older}" rel="next">Older →</a>`}
  </nav>`;
}
