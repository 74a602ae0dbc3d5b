/** What the console needs beyond the report's style: its frame, forms and step graph. */
export const CONSOLE_STYLE = `
.skip { position: absolute; top: -4rem; left: 1rem; padding: 0.6rem 1rem; background: var(--raised); z-index: 1; }
.skip:focus { top: 0.5rem; }
main:focus-visible { outline: 0; }
.masthead { display: flex; flex-wrap: wrap; align-items: center; gap: 0 1.25rem; min-height: 3.5rem; padding: 0 max(clamp(1rem, 4vw, 3rem), 50% - 43rem); border-bottom: 1px solid var(--rule); background: var(--raised); overflow-wrap: anywhere; }
.masthead nav { display: flex; flex: 1; gap: 1.6rem; margin-left: 1.5rem; white-space: nowrap; }
.masthead nav a { padding: 1rem 0; color: var(--quiet); text-decoration: none; font-weight: 500; outline-offset: -6px; }
.masthead nav a:hover { color: var(--ink); }
.masthead nav [aria-current="page"] { margin-bottom: -2px; border-bottom: 2px solid; color: var(--ink); }
main > header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0.25rem 1.25rem; }
main > header p { flex: 1 1 20rem; color: var(--quiet); }
main > header time ~ .badge { float: right; }

input, select, button { height: 2.3rem; padding: 0 0.65rem; font: inherit; color: inherit; background: var(--raised); border: 1px solid color-mix(in srgb, var(--edge) 65%, var(--paper)); border-radius: 4px; }
input, select { display: block; width: 100%; }
::placeholder { color: var(--edge); }
[aria-invalid] { border-color: light-dark(#bf3b30, #ec7468); }
label { display: block; margin-bottom: 0.2rem; font-size: 0.86rem; color: var(--quiet); }
button { padding: 0 1.4rem; font-weight: 500; color: var(--paper); background: var(--ink); border-color: var(--ink); cursor: pointer; }
button.plain { padding: 0; font-weight: 400; color: var(--accent); background: none; border: 0; }
.filters { margin-top: 1.25rem; }
.filters div { display: flex; flex-wrap: wrap; align-items: end; gap: 0.6rem; }
.filters p { flex: 1 1 9rem; max-width: 18rem; }
.filters details, .filters details div { margin-top: 0.5rem; }
.downloads { display: flex; flex-wrap: wrap; align-items: center; gap: 0 1.1rem; margin-top: 0.5rem; font-size: 0.92rem; }
.downloads button { height: auto; text-decoration: underline; text-decoration-color: color-mix(in srgb, currentColor 30%, transparent); text-underline-offset: 0.2em; }
.pager { display: flex; margin-top: 1rem; }
.pager [rel="next"] { margin-left: auto; }

section > .notice { margin: 0 0 0.75rem; }
figure, .facts + details, details > pre { margin-top: 0.75rem; }
figcaption { margin-bottom: 0.25rem; color: var(--quiet); }

.sign-in { display: grid; gap: 1.25rem; max-width: 30rem; padding-top: 18vh; }
.sign-in form { display: grid; gap: 0.75rem; }
.sign-in .notice { margin: 0; }
.sign-in input { margin-top: 0.2rem; color: var(--ink); }

.abreast > :has(.graph) { flex: 1 1 auto; }
.abreast > :has(.graph) + div { flex: 2 1 38rem; }
.graph { display: block; margin: 0.75rem auto 0; }
.graph marker { fill: var(--edge); }
.graph .arc { fill: none; stroke: var(--edge); stroke-width: 1.25; }
.graph .arc.on { marker-end: url(#tip); }
.graph .arc.back { marker-start: url(#tip); stroke-dasharray: 4 3; }
.graph .arc.idle { opacity: 0.4; }
.graph .box { fill: var(--raised); stroke: var(--tone); stroke-width: 1.25; }
.graph .step.denied > .box { fill: color-mix(in srgb, var(--tone) 8%, var(--raised)); }
.graph .idle .box { fill: var(--paper); stroke: var(--rule); }
.graph line { stroke: var(--rule); }
.graph .mark { fill: var(--tone); }
.graph text { fill: var(--ink); font-size: 13px; }
.graph .title { font-weight: 600; }
.graph .small { font-size: 11px; }
.graph .quiet, .graph .idle text { fill: var(--quiet); }

@media screen and (max-width: 50rem) {
  .masthead { padding-top: 0.6rem; }
  .masthead .wordmark { flex: 1; }
  .masthead nav { order: 1; flex-basis: 100%; flex-wrap: wrap; gap: 0 1rem; margin: 0; }
  .masthead nav a { padding: 0.6rem 0; }
  main > header time ~ .badge { float: none; display: block; }
}

@media print {
  .skip, .masthead nav, .masthead form, .filters, .downloads, .pager { display: none; }
  .masthead { justify-content: space-between; margin-bottom: 1.5rem; padding: 0; }
  .graph { max-width: 100%; height: auto; max-height: 220mm; }
}
`;
