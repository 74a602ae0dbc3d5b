import { LineCounter, parseDocument } from "yaml";
import type { Json } from "./json.js";
import { type Finding, type Problem, ProblemsError } from "./problems.js";
import type { Checked } from "./shape.js";
import { YamlError, YamlTree } from "./yaml-tree.js";

/** The parser's own check of keys compares each with every other, and tags such as `!!set` give what JSON lacks. */
const PARSER_OPTIONS = {
  schema: "core",
  intAsBigInt: true,
  merge: true,
  stringKeys: true,
  uniqueKeys: false,
  resolveKnownTags: false,
};

/** Replacements for the parser's messages that mention its options or its stack. */
const SYNTAX_CAUSES: Readonly<Record<string, string>> = {
  NON_STRING_KEY: "A key is not text, as happens when a template has no quotes",
  RESOURCE_EXHAUSTION: "It is nested too deeply",
};

const SYNTAX_HINTS: Readonly<Record<string, string>> = {
  NON_STRING_KEY: 'Quote a value that starts with `{{`: "{{ name }}".',
  TAB_AS_INDENT: "Indent with spaces.",
  MULTIPLE_DOCS: "Keep one document in each file.",
  RESOURCE_EXHAUSTION: "Nest the document less deeply.",
};

/** A YAML 1.2 document that keeps the position of each value. */
export interface YamlSource {
  /** Undefined when there are `problems`. */
  readonly value: Json | undefined;
  readonly problems: readonly Problem[];
  readonly place: (finding: Finding) => Problem;
}

export function parseYaml(text: string, file: string, maxMiB: number = 1): YamlSource {
  const lines = new LineCounter();
  const problemAt = (offset: number, { message, hint, severity = "error" }: Omit<Finding, "path">): Problem => {
    const { line, col } = lines.linePos(offset);
    return { severity, file, line: Math.max(line, 1), column: Math.max(col, 1), message, hint };
  };
  const refuse = (problems: Problem[]): YamlSource => ({ value: undefined, problems, place: (f) => problemAt(0, f) });
  const refuseWhole = (message: string, hint: string): YamlSource => refuse([problemAt(0, { message, hint })]);

  if (text.length > maxMiB * 2 ** 20)
    return refuseWhole(`The file is larger than ${maxMiB} MiB.`, "Split it, or move data out.");
  if (text.includes("\0")) return refuseWhole("The file is not UTF-8 text.", "Save it as UTF-8, not as UTF-16.");

  // Pretty errors would quote the line, which may hold a secret.
  const options = { ...PARSER_OPTIONS, lineCounter: lines, prettyErrors: false };
  const clean = text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  const document = parseDocument(clean, options);
  if (document.errors[0]) {
    // Later syntax errors mostly follow from the first.
    const { code, message, pos } = document.errors[0];
    // Some messages end by quoting the text.
    const cause = SYNTAX_CAUSES[code] ?? message.replace(/(: | \\| !).*|\.$/s, "");
    const hint = clean.slice(lines.lineStarts[lines.linePos(pos[0]).line - 1], pos[1]).includes("\u00A0")
      ? "There is a no-break space here, as in text copied from a web page. Type a plain one."
      : (SYNTAX_HINTS[code] ?? "Check the indentation, and quote a value that starts with `{{` or holds `: `.");
    return refuse([problemAt(pos[0], { message: `Invalid YAML: ${cause}.`, hint })]);
  }
  try {
    const tree = new YamlTree(document);
    return { value: tree.value, problems: [], place: (finding) => problemAt(tree.offsetOf(finding), finding) };
  } catch (error) {
    if (!(error instanceof YamlError)) throw error;
    return refuse([problemAt(error.offset, error)]);
  }
}

/** Parses a user's file and checks its shape. Throws a `ProblemsError` that holds every mistake. */
export function parseYamlAs<T>(
  text: string,
  file: string,
  check: (value: Json) => Checked<T>,
  maxMiB?: number,
): { value: T } & Pick<YamlSource, "place"> {
  const { value, problems, place } = parseYaml(text, file, maxMiB);
  if (problems.length > 0) throw new ProblemsError("invalid_request", problems);
  const checked = check(value ?? null);
  if (checked.findings) throw new ProblemsError("invalid_request", checked.findings.map(place));
  return { value: checked.value, place };
}
