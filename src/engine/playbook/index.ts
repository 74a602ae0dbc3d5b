import { type Problem, isError } from "../../core/problems.js";
import { parseYaml } from "../../core/yaml.js";
import { readDocument } from "./document.js";
import { refuseFoldedComments } from "./folded-sql.js";
import type { PlaybookHost } from "./host.js";
import type { Playbook } from "./model.js";
import { ParseContext } from "./parse-context.js";

export type { PlaybookHost } from "./host.js";

export interface ReadPlaybook {
  /** Absent when any problem is an error. */
  readonly playbook?: Playbook;
  /** Every error and warning, in the order of the file. */
  readonly problems: Problem[];
}

export function readPlaybook(text: string, file: string, host: PlaybookHost): ReadPlaybook {
  const source = parseYaml(text, file);
  if (source.problems.length > 0) return { problems: [...source.problems] };

  const context = new ParseContext(host);
  const playbook = readDocument(context, source.value);
  refuseFoldedComments(context, source, text);
  // A workbook entry is read once for each of its callers.
  const distinct = new Map(context.findings.map((finding) => [`${finding.path.join()} ${finding.message}`, finding]));
  const problems = [...distinct.values()]
    .map((finding) => source.place(finding))
    .sort((a, b) => a.line - b.line || a.column - b.column);
  return playbook && !problems.some(isError) ? { playbook, problems } : { problems };
}
