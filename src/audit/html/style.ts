/** Shared by the report and the console. An outcome's class sets `--tone`, which its marks and tints read. */
export const STYLE = `
:root {
  color-scheme: light dark;
  --paper: light-dark(#fcfbf8, #15171a);
  --raised: light-dark(#ffffff, #1c1f23);
  --ink: light-dark(#1d2126, #e6e4df);
  --quiet: light-dark(#62686f, #9ba1a8);
  --rule: light-dark(#e5e2da, #2c3036);
  --edge: light-dark(#8f9399, #686e76);
  --accent: light-dark(#1f5a8c, #8dbbe8);
  --serif: Charter, "Charis SIL", "Iowan Old Style", Cambria, Georgia, serif;
  --mono: ui-monospace, "JetBrains Mono", Menlo, Consolas, monospace;
  font: 87.5%/1.5 Inter, system-ui, "Segoe UI", Helvetica, Arial, sans-serif;
  color: var(--ink);
  background: var(--paper);
}
.allowed { --tone: light-dark(#6f9c86, #5f9379); }
.advisory { --tone: light-dark(#d4972b, #dcab52); }
.brokered { --tone: light-dark(#3f7cb8, #6ba3dc); }
.excepted { --tone: light-dark(#c4622d, #e8935f); }
.denied { --tone: light-dark(#bf3b30, #ec7468); }
.forbidden { --tone: light-dark(#7d55a0, #b291d4); }
.failed { --tone: light-dark(#8a8f96, #848a92); }

* { box-sizing: border-box; margin: 0; }
main { max-width: 92rem; margin: 0 auto; padding: 2rem clamp(1rem, 4vw, 3rem) 4rem; }
main.report { max-width: 84rem; padding-top: 3.5rem; }
h1 { font: 400 2.15rem/1.2 var(--serif); letter-spacing: -0.01em; overflow-wrap: anywhere; }
.report h1 { font-size: 2.9rem; margin: 1.75rem 0 1rem; }
h2 { font: 700 1.25rem/1.3 var(--serif); }
b { font-weight: 600; }
a { color: var(--accent); text-decoration-color: color-mix(in srgb, currentColor 30%, transparent); text-underline-offset: 0.2em; }
a:hover { text-decoration-color: currentColor; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }
code, pre { font: 0.9em/1.55 var(--mono); font-variant-ligatures: none; overflow-wrap: anywhere; }
pre { white-space: pre-wrap; padding: 0.8rem 1rem; background: var(--raised); border: 1px solid var(--rule); border-radius: 4px; }
time { white-space: nowrap; }
time, .number, .matrix b, svg { font-variant-numeric: tabular-nums; }
em, .quiet, .empty, footer, summary, section > header p { color: var(--quiet); }
.empty { padding: 0.5rem 0; }
.notice + .quiet { margin-top: 0.75rem; }
main > .empty { padding: 4rem 1rem; text-align: center; }
footer { margin-top: 3rem; padding-top: 1rem; border-top: 1px solid var(--rule); font-size: 0.9rem; }
summary { cursor: pointer; width: fit-content; font-size: 0.9rem; }
.print-only { display: none; }
.unseen { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }

.wordmark { display: flex; align-items: center; gap: 0.5rem; font: 700 1.25rem/1 var(--serif); color: inherit; text-decoration: none; }
.wordmark svg { fill: none; stroke: currentColor; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; }

section { margin-top: 2.4rem; min-width: 0; }
section > header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 1rem; margin-bottom: 0.6rem; }
section > header p { font-size: 0.92rem; }
.abreast { display: flex; flex-wrap: wrap; gap: 0 3.5rem; }
.abreast > * { flex: 1 1 28rem; min-width: 0; }
.abreast > :has(.matrix) { flex-basis: auto; }

.badge { white-space: nowrap; }
.badge::before { content: ""; display: inline-block; width: 0.55rem; height: 0.55rem; margin-right: 0.45rem; border-radius: 2px; background: var(--tone, var(--edge)); vertical-align: 0.07em; }
h2 .badge { white-space: normal; }
.notice { margin-top: 1.25rem; padding: 0.65rem 1rem; border-left: 3px solid var(--tone); background: color-mix(in srgb, var(--tone) 9%, var(--paper)); overflow-wrap: anywhere; }

.facts div { display: grid; grid-template-columns: 9.5rem minmax(0, 1fr); gap: 1rem; padding: 0.25rem 0; }
.facts dt { color: var(--quiet); }
.facts dd { overflow-wrap: anywhere; }
.scrolling + .facts { margin-top: 0.75rem; }

.totals { display: grid; grid-template-columns: repeat(7, 1fr); gap: 1.25rem 0; margin-top: 1.9rem; padding: 0; list-style: none; }
.totals li { padding: 0 1.25rem; border-left: 1px solid var(--rule); }
.totals li:first-child { padding-left: 0; border: 0; }
.totals a { display: block; color: inherit; text-decoration: none; }
.totals a:hover strong { color: var(--accent); }
.totals .badge { font-weight: 500; text-transform: capitalize; }
.totals strong { display: block; font: 400 2.4rem/1.25 var(--serif); }
.totals small { display: block; font-size: 0.86rem; }
.totals small, .totals .none strong { color: var(--quiet); }

.scrolling { position: relative; overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 0.93rem; }
th, td { padding: 0.42rem 1.1rem 0.42rem 0; text-align: left; vertical-align: baseline; white-space: nowrap; border-bottom: 1px solid var(--rule); }
th:last-child, td:last-child { padding-right: 0; }
th { font-weight: 500; font-size: 0.86rem; color: var(--quiet); border-color: var(--edge); }
.number { text-align: right; }
td.name { min-width: 8rem; white-space: normal; overflow-wrap: anywhere; }
.groups th:nth-child(1) { width: 6%; }
.groups th:is(:nth-child(2), :nth-child(3)) { width: 14%; }
.groups th:is(:nth-child(4), :nth-child(5), :nth-child(6)) { width: 9.5%; }
.groups th:nth-child(n + 8) { width: 1%; }

.matrix { border-collapse: separate; border-spacing: 3px; }
.matrix th { padding: 0.3rem 0.7rem; border: 0; color: var(--ink); vertical-align: middle; }
.matrix th:first-child { width: 1%; padding-left: 0; }
.matrix thead th:first-child { color: var(--quiet); font-weight: 400; }
.matrix td { height: 4.4rem; padding: 0; border: 0; border-radius: 3px; vertical-align: middle; font-size: 0.86rem; background: color-mix(in srgb, var(--tone, var(--edge)) 14%, var(--paper)); }
.matrix td.none { background: color-mix(in srgb, var(--rule) 30%, var(--paper)); }
.matrix a { padding: 0.1rem 0; color: inherit; text-decoration: none; }
.matrix a:hover { text-decoration: underline; }
.matrix td div { display: grid; padding: 0.4rem 0.7rem; }

.timeline { display: block; margin: 0.9rem 0 0.3rem; overflow: visible; }
.timeline text { font-size: 0.8rem; fill: var(--quiet); }
.timeline line { stroke: var(--edge); shape-rendering: crispEdges; }
.timeline .peak { stroke: var(--rule); }
.timeline rect { fill: var(--tone); }
.timeline rect.allowed { opacity: 0.6; }
.timeline .target { fill: var(--ink); opacity: 0; }
.timeline .target:hover { opacity: 0.08; }

@media screen and (max-width: 50rem) {
  .totals { grid-template-columns: repeat(2, 1fr); }
  .totals li:nth-child(odd) { padding-left: 0; border: 0; }
  .facts div { grid-template-columns: 7rem minmax(0, 1fr); }
  td.name { min-width: 10.5rem; }
  .timeline .tick:nth-of-type(even) { display: none; }
}

@page { margin: 16mm 14mm; }
@media print {
  :root { color-scheme: light; --paper: #fff; font-size: 8.5pt; print-color-adjust: exact; }
  main, main.report { max-width: none; padding: 0; }
  a { color: inherit; text-decoration: none; }
  .screen-only, details:not([open], .printed), .printed summary { display: none; }
  .print-only { display: block; }
  .printed::details-content { content-visibility: visible; }
  .matrix { table-layout: fixed; margin-bottom: 0.75rem; }
  .matrix th { padding-right: 0; white-space: normal; overflow-wrap: anywhere; }
  .matrix th:first-child { width: 9.5rem; }
  .matrix td { height: 2.2rem; }
  td.name { min-width: 0; }
  .scrolling { overflow: visible; }
  .abreast { display: block; }
  table { font-size: 0.86rem; }
  th, td { padding-right: 0.7rem; }
  .groups time { white-space: normal; display: block; width: 5.6rem; }
  section > header { break-after: avoid; }
  tr, .totals, .notice, .timeline, .matrix { break-inside: avoid; }
}
`;
