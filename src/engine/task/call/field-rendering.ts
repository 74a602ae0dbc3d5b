import type { Path } from "../../../core/problems.js";
import type { RenderOptions, UndefinedPolicy } from "../../../template/types.js";
import { tokensOf } from "../../tools/sql/split.js";
import type { Tool } from "../../tools/tool.js";

/** These hold a program for every kind. */
const PROGRAM_FIELDS = ["code", "command", "query"];
/** These become part of a URL, a statement or a command. */
const ARGUMENT_FIELDS = ["url", "endpoint", "params", "env"];
/** These say what a call acts on. Each may be left out by a lone `{{ name }}` that is undefined. */
const TARGET_FIELDS = ["source", "destination", "table", "path", "db_path", "cwd", "bucket", "key", "subject"];
/** Their fields are those of a call of their own. */
const SIDES = ["source", "target"];

export interface FieldRendering {
  /** Its text is not parsed, even when it spells JSON. */
  readonly keepText: boolean;
  readonly refuse: UndefinedPolicy["refuse"];
  readonly opensComment: RenderOptions["opensComment"];
}

/** How the template at `path` within a tool's fields is rendered. */
export function fieldRendering(
  { programs = {}, verbatim = [] }: Pick<Tool, "programs" | "verbatim">,
  path: Path,
): FieldRendering {
  const [first = "", second] = path.map(String);
  const field = SIDES.includes(first) ? (second ?? first) : first;
  const isProgram = PROGRAM_FIELDS.includes(field) || Object.hasOwn(programs, first);
  const isVerbatim = verbatim.some((pattern) => matches(pattern.split("."), path));
  const isSql = [first, `${first}.${field}`].some((name) => programs[name] === "sql");
  return {
    keepText: isProgram || isVerbatim,
    refuse: isProgram ? "always" : refusalIn(field),
    opensComment: isSql ? endsWithMinusOperator : undefined,
  };
}

/** A `-` within quotes or a comment is no operator. */
function endsWithMinusOperator(sql: string): boolean {
  for (const { text, end } of tokensOf(sql, "postgres")) if (end === sql.length) return text === "-";
  return false;
}

function refusalIn(field: string): UndefinedPolicy["refuse"] {
  if (ARGUMENT_FIELDS.includes(field)) return "always";
  return TARGET_FIELDS.includes(field) ? "text" : "misspelt";
}

/** A final `*` stands for each value under a field, and each item of such a value that is a list. */
function matches(pattern: readonly string[], path: Path): boolean {
  const isItem = pattern.at(-1) === "*" && path.length === pattern.length + 1 && typeof path.at(-1) === "number";
  return (
    (path.length === pattern.length || isItem) && pattern.every((key, index) => key === "*" || key === path[index])
  );
}
