/** The failures and progress on an execution's page. */
export const RUN_STYLE = `
.failure h3 { font-size: 1.05rem; font-weight: 600; }
.failure h3 a { color: inherit; }
.failure h3 .quiet { margin-left: 0.5rem; font-size: 0.9rem; font-weight: 400; }
.failure .task { margin-top: 0.75rem; }
.excerpt { display: grid; grid-template-columns: 6.5rem minmax(0, 1fr); align-items: baseline; margin-top: 0.35rem; }
.excerpt pre { padding: 0.35rem 0.7rem; }
td progress { display: block; width: 100%; max-width: 12rem; height: 0.8rem; accent-color: var(--accent); }
.abreast > :has(.graph.wide) { flex-basis: 100%; }
.graph .step:target > .box { stroke-width: 3; }
@media screen and (max-width: 50rem) { .excerpt { display: block; } }
`;
