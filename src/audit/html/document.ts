import { hash } from "node:crypto";
import { type HtmlContent, Markup, html } from "./markup.js";

export interface Layout {
  /** Lets a page load and run nothing, and apply only its own style sheet. */
  readonly policy: string;
  page(title: string, body: HtmlContent): string;
}

export function layoutWith(style: string): Layout {
  const digest = hash("sha256", style, "base64");
  const policy = `default-src 'none'; style-src 'sha256-${digest}'; base-uri 'none'; form-action 'self'`;
  const sheet = new Markup(`<style>${style}</style>`);
  return {
    policy,
    page: (title, body) =>
      html`<!doctype html>
        <html lang="en">
          <head>
            <meta charset="utf-8" />
            <meta http-equiv="Content-Security-Policy" content="${policy}" />
            <meta name="viewport" content="width=device-width, initial-scale=1" />
            <title>${title} · keyward</title>
            ${sheet}
          </head>
          <body>
            ${body}
          </body>
        </html>`.source,
  };
}

export const wordmark = html`<svg viewBox="0 0 24 24" width="20" height="20" aria-hidden="true">
    <circle cx="6.5" cy="12" r="4.5" />
    <path d="M11 12h11v5M17.5 12v3.5" /></svg
  >keyward`;
