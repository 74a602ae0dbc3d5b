import { TemplateFault } from "../fault.js";

export const SUBSET_HINT = "docs/tools/rhai.md describes the subset of Rhai that keyward runs.";

const OUTSIDE = new Set([
  ...["import", "export", "as", "private", "global", "this", "eval", "Fn", "call", "curry", "::"],
  ...["&", "|", "^", "<<", ">>", "&=", "|=", "^=", "<<=", ">>="],
]);

/** Refuses a word or symbol that Rhai has and this interpreter does not. */
export function checkInSubset({ kind, text, at }: { kind: string; text: string; at: number }): void {
  if (kind !== "string" && OUTSIDE.has(text)) throw outsideSubset(`\`${text}\``, at);
}

export function outsideSubset(what: string, at: number): TemplateFault {
  return new TemplateFault(`${what} is outside the subset of Rhai.`, SUBSET_HINT).placed(at);
}
