import type { ExplainedEntry, Explanation } from "../../engine/task/explain/index.js";
import { printable } from "../terminal.js";

const STYLES: Readonly<Record<ExplainedEntry["outcome"], string>> = {
  allowed: "stroke:#2e7d32",
  advisory: "stroke:#b26a00",
  brokered: "stroke:#1565c0",
  excepted: "stroke:#1565c0",
  denied: "stroke:#c62828,stroke-width:3px",
  forbidden: "stroke:#c62828,stroke-width:3px",
  failed: "stroke:#c62828,stroke-dasharray:4",
  unknown: "stroke-dasharray:4",
};

/** Steps joined by their arcs, and each entry joined to the steps that ask for it. */
export function mermaidGraph({ steps }: Explanation): string {
  const stepIds = new Map(steps.map(({ step }, index) => [step, `s${index}`]));
  const entryIds = new Map<string, string>();
  const lines = steps.map(({ step }, index) => `s${index}[${label(step)}]`);
  for (const [index, { entries, next }] of steps.entries()) {
    lines.push(...next.map((target) => `s${index} --> ${stepIds.get(target) ?? ""}`));
    for (const entry of entries) {
      const node = `([${label(entry.name, describe(entry))}]):::${entry.outcome}`;
      const id = entryIds.get(node) ?? `e${entryIds.size}`;
      if (!entryIds.has(node)) lines.push(id + node);
      entryIds.set(node, id);
      lines.push(`${id} -.-> s${index}`);
    }
  }
  const classes = Object.entries(STYLES).map(([outcome, style]) => `classDef ${outcome} ${style}`);
  return ["flowchart TD", ...new Set([...lines, ...classes].map((line) => `  ${line}`))].join("\n");
}

function describe({ outcome, residency = "none", home_region: home }: ExplainedEntry): string {
  if (outcome === "unknown") return "named at run time";
  return residency === "none" ? outcome : `${outcome}, ${residency} in ${home ?? "no region"}`;
}

/** Names come from the playbook, so all that Mermaid could read as markup is written as a character code. */
function label(...lines: readonly string[]): string {
  const escape = (text: string): string =>
    printable(text).replace(/[^\p{L}\p{N} _.,-]/gu, (character) => `#${character.codePointAt(0) ?? 0};`);
  return `"${lines.map(escape).join("<br>")}"`;
}
