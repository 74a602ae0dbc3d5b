import { KeywardError } from "../../../core/errors.js";
import { didYouMean } from "../../../core/suggest.js";
import { type StoredFile, readChunks, readFileLists } from "../../../store/engine/files.js";
import type { ExecutionRows } from "../../../store/engine/rows.js";
import type { Definition } from "../definition.js";
import type { StoredSecret } from "../known-secrets.js";

export interface OutputFile {
  /** A relative path, with forward slashes. */
  readonly name: string;
  readonly size: number;
  readonly sha256: string;
  /** A secret in it was replaced by `[secret]`. */
  readonly masked: boolean;
}

export interface FileWarning {
  readonly message: string;
  readonly hint: string;
}

/** A file of the work directory as it was, or a directory if it has no content. */
export interface WorkFile {
  readonly name: string;
  readonly mode: number;
  readonly content?: StoredFile;
}

/** What was kept of one work directory when its execution ended. */
export interface FileList {
  readonly outputs: readonly (OutputFile & StoredFile)[];
  /** The playbook's globs that matched a file, by their places in its list. */
  readonly matched: readonly number[];
  readonly warnings: readonly FileWarning[];
  /** For a retry, if the execution did not complete. */
  readonly work: readonly WorkFile[];
  /** The directory held files, and none is in `work`. */
  readonly isLost?: boolean;
  /** Those that `work` may hold, against which a retry's outputs are masked. */
  readonly secrets: readonly StoredSecret[];
  /** When the first attempt started. */
  readonly since: string;
}

export interface FileReport {
  readonly outputs?: readonly OutputFile[];
  /** About files that were discarded, masked or never written. */
  readonly warnings?: readonly FileWarning[];
}

export interface StoredExecution {
  readonly rows: ExecutionRows;
  readonly definition: Definition;
}

/** By region. */
export async function fileLists(rows: ExecutionRows): Promise<Map<string, FileList>> {
  return (await readFileLists(rows)) as Map<string, FileList>;
}

/** For an execution that has ended. */
export async function fileReport({ rows, definition }: StoredExecution, completed: boolean): Promise<FileReport> {
  const lists = await fileLists(rows);
  const outputs = [...outputsIn(lists)].map(([name, { size, sha256, masked }]) => ({ name, size, sha256, masked }));
  const matched = new Set([...lists.values()].flatMap((list) => list.matched));
  const unmatched = (definition.playbook.outputs ?? []).filter((_, index) => completed && !matched.has(index));
  const warnings = [
    ...[...lists.values()].flatMap((list) => list.warnings),
    ...unmatched.map((glob) => ({
      message: `The output \`${glob}\` matches no file that the execution wrote.`,
      hint: "Outputs are relative to the directory where steps start.",
    })),
  ];
  return { ...(outputs.length > 0 && { outputs }), ...(warnings.length > 0 && { warnings }) };
}

export interface OutputContent extends OutputFile {
  readonly content: AsyncIterable<Uint8Array>;
}

export async function openOutput({ rows }: StoredExecution, name: string): Promise<OutputContent> {
  const outputs = outputsIn(await fileLists(rows));
  const file = outputs.get(name);
  if (file) return { name, size: file.size, sha256: file.sha256, masked: file.masked, content: readChunks(rows, file) };
  const hint = didYouMean(name, [...outputs.keys()]) ?? "`keyward executions show` lists them once it has ended.";
  throw new KeywardError("not_found", `Execution ${rows.id} has no output of that name.`, hint);
}

/** By name. If two regions wrote the same name, every output goes under its region's. */
function outputsIn(lists: ReadonlyMap<string, FileList>): Map<string, OutputFile & StoredFile> {
  const all = [...lists].flatMap(([region, { outputs }]) => outputs.map((file) => ({ region, file })));
  const byName = new Map(all.map(({ file }) => [file.name, file]));
  if (byName.size === all.length) return byName;
  return new Map(all.map(({ region, file }) => [`${region || "unknown"}/${file.name}`, file]));
}
