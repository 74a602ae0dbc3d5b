import type { Path } from "../../core/problems.js";
import type { YamlSource } from "../../core/yaml.js";
import type { ParseContext } from "./parse-context.js";

const SQL_KINDS = ["postgres", "duckdb", "ducklake", "snowflake"];
/** Other kinds have these too, and a shell's `--` is no comment. */
const COMMAND_KEYS = ["command", "commands", "cmd", "cmds"];
const QUERY_KEYS = ["query", "queries", "claim"];

/** YAML joins the lines under `>`, so a `--` comment there swallows the next line, which may be the WHERE. */
export function refuseFoldedComments(context: ParseContext, source: YamlSource, text: string): void {
  const sqlTools = new Set(
    context.kinds.filter(({ value }) => SQL_KINDS.includes(value)).map(({ path }) => path.slice(0, -1).join()),
  );
  const isSql = (path: Path): boolean =>
    QUERY_KEYS.includes(String(path.at(-1))) ||
    (COMMAND_KEYS.includes(String(path.at(-1))) && sqlTools.has(path.slice(0, -1).join()));
  let lines: string[] | undefined;
  for (const { value, path } of context.templates) {
    if (typeof value !== "string" || !value.includes("--") || !isSql(path)) continue;
    const finding = { path, message: "Under `>`, a `--` comment takes in the next line.", hint: "Write `|` for `>`." };
    const { line, column } = source.place(finding);
    lines ??= text.split(/\r\n?|\n/);
    if (lines[line - 1]?.[column - 1] === ">" && joinsAfterComment(value, lines, line)) context.findings.push(finding);
  }
}

function joinsAfterComment(value: string, lines: readonly string[], first: number): boolean {
  for (let [index, offset] = [first, 0]; index < lines.length; index++) {
    const written = lines[index]?.trim() ?? "";
    const start = value.indexOf(written, offset);
    if (start < 0) return false;
    offset = start + written.length;
    const hasComment = written.replace(/'[^']*'|"[^"]*"/g, "").includes("--");
    if (hasComment && /^ [^\s-]/.test(value.slice(offset, offset + 2))) return true;
  }
  return false;
}
