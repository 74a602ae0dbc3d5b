import { basename } from "node:path";
import { asKeywardError, systemCode } from "../../../core/errors.js";
import { Masker } from "../../../core/mask/masker.js";
import { PathGlobs, isPlainPath } from "../../../core/path-globs.js";
import { counted } from "../../../core/text.js";
import { saveFileList } from "../../../store/engine/files.js";
import { isConflict } from "../../../store/statements.js";
import { type Failure, failure } from "../../machine/outcome.js";
import { isWithin } from "../../sandbox/mounts.js";
import type { CodeDirectories } from "../../sandbox/types.js";
import { type FoundFile, walk } from "../../sandbox/walk.js";
import { ToolError } from "../../tools/errors.js";
import { throwIfInterrupted } from "../evaluator.js";
import type { Execution } from "../execution.js";
import { toStored } from "../known-secrets.js";
import { type KnownSecret, boundsOf } from "../secret-set.js";
import type { FileList, FileWarning, WorkFile } from "./list.js";
import { type Commit, FileWriter, holdsSecret } from "./writer.js";

const MOST_FILES = 10_000;
const MOST_NAMED = 5;
const PERMISSIONS = 0o777;
const CACHES = [".cache", "__pycache__"];
/** Files that tools keep for themselves. The work directory is also `HOME`. */
const SCRATCH = /^(\.|execution\.duckdb)/;

export interface KeepOptions {
  readonly completed: boolean;
  readonly commit: Commit;
  /** The worker that had this region's work directory did not answer. */
  readonly lostIn?: string;
}

/**
 * Stores an ending execution's outputs and, unless it completed, its work directory for a retry. Gives the reason if
 * an output could not be kept. It is safe to repeat, and rejects only when the store fails.
 */
export async function keepFiles(execution: Execution, options: KeepOptions): Promise<Failure | undefined> {
  const { rows, runtime, workDirectory } = execution;
  const region = options.lostIn ?? runtime.region ?? "";
  const keeper = new FileKeeper(execution, new FileWriter(rows, options.commit));
  const isHere = region === (runtime.region ?? "");
  try {
    // A retry keeps what the attempt before it wrote, even if none of its own tasks needed the files.
    const inherits = !options.completed || execution.definition.playbook.outputs !== undefined;
    if (options.lostIn === undefined && inherits) await workDirectory.prepare();
    const directories = isHere ? await execution.workspace.endCode() : undefined;
    if (directories) await keeper.keep(directories, options.completed);
    else if (options.lostIn === undefined) return undefined;
    else keeper.giveUp("The worker that had the work directory is gone.", "Run the playbook again.");
  } catch (error) {
    throwIfInterrupted(error);
    if (isConflict(error)) throw error;
    const cause = systemCode(error) ?? asKeywardError(error).message;
    if (error instanceof ToolError) keeper.giveUp(error.message, "Run the playbook again.");
    else keeper.giveUp(`The work directory cannot be read: ${cause}`, "Check the disk that holds `data`.");
  }
  await keeper.save(region);
  return keeper.failure;
}

class FileKeeper {
  failure: Failure | undefined;
  readonly #outputs: FileList["outputs"][number][] = [];
  readonly #matched = new Set<number>();
  readonly #warnings: FileWarning[] = [];
  readonly #work: WorkFile[] = [];
  #secretsInWork: readonly KnownSecret[] = [];
  #isLost = false;
  #since: string;
  #masker: Masker;

  constructor(
    private readonly execution: Execution,
    private readonly writer: FileWriter,
  ) {
    this.#masker = execution.secrets.masker;
    this.#since = execution.definition.recordedAt;
  }

  async keep(directories: CodeDirectories, completed: boolean): Promise<void> {
    const { secrets, workDirectory, definition } = this.execution;
    await secrets.load();
    const known = [...secrets.own, ...(await workDirectory.handedSecrets.read())];
    this.#masker = new Masker(known.map(({ secret }) => secret));
    this.#since = await workDirectory.firstStart();
    const globs = PathGlobs.of(definition.playbook.outputs ?? []);
    if (!globs.isExhausted) await this.#keepOutputs(directories, globs);

    const skip = (path: string): boolean => CACHES.includes(basename(path));
    const inWork = directories.current === directories.work ? globs : PathGlobs.of([]);
    const files = walk(directories.work, { globs: inWork, skip });
    if (completed) return this.#noteDiscarded(files);
    await this.#keepForRetry(files, known);
    if (directories.current === directories.work || globs.isExhausted) return;
    // A retry finds this attempt's files in the directory of `keyward run`, and must know what they may hold.
    this.#secretsInWork = known.filter((secret) => this.#mayBeStored(secret));
    if (this.#secretsInWork.length < known.length) this.#since = new Date().toISOString();
  }

  giveUp(message: string, hint: string): void {
    this.#isLost = true;
    this.#warnings.push({ message: `${message} Its files were not kept.`, hint });
    if (this.execution.definition.playbook.outputs) this.#fail(`The outputs were not kept. ${message}`, hint);
  }

  async save(region: string): Promise<void> {
    const count = this.#matched.size + this.#warnings.length + this.#work.length + this.#secretsInWork.length;
    if (count === 0 && !this.#isLost) return;
    const list: FileList = {
      outputs: this.#outputs,
      matched: [...this.#matched],
      warnings: this.#warnings,
      work: this.#work,
      isLost: this.#isLost,
      secrets: this.#secretsInWork.map(toStored),
      since: this.#since,
    };
    await this.writer.flush(saveFileList(this.execution.rows, region, list));
  }

  async #keepOutputs({ work, current, hidden }: CodeDirectories, globs: PathGlobs): Promise<void> {
    // The directory of `keyward run` also holds older files, and perhaps keyward's own.
    const isShared = current !== work;
    const since = isShared ? Date.parse(this.#since) : 0;
    const skip = (path: string, left: PathGlobs): boolean =>
      left.isExhausted || (isShared && hidden.some((place) => isWithin(path, place)));
    const limit = this.execution.runtime.settings.max_output_bytes;
    const refused = new Map<string, { hint: string; names: string[] }>();
    let [count, bytes] = [0, 0];
    for await (const file of walk(current, { globs, skip })) {
      const { name, stats, matched } = file;
      if (matched.length === 0 || stats?.isDirectory() || (stats?.ctimeMs ?? since) < since) continue;
      for (const glob of matched) this.#matched.add(glob);
      const fits = ++count <= MOST_FILES && bytes + (stats?.size ?? 0) <= limit;
      const refusal = fits ? await this.#keepOutput(file) : overLimit(limit);
      if (!refusal) {
        bytes += stats?.size ?? 0;
        continue;
      }
      const [reason, hint] = refusal;
      if (!refused.has(reason)) refused.set(reason, { hint, names: [] });
      refused.get(reason)?.names.push(name);
    }
    for (const [reason, { hint, names }] of refused) {
      const message = `${counted(names.length, "output")} could not be kept, as ${reason}: ${this.#some(names)}.`;
      this.#warnings.push({ message, hint });
      this.#fail(message, hint);
    }
    const masked = this.#outputs.filter((file) => file.masked).map(({ name }) => name);
    if (masked.length === 0) return;
    const message = `A secret was replaced by [secret] in ${counted(masked.length, "output")}: ${this.#some(masked)}.`;
    this.#warnings.push({ message, hint: "Keep credentials out of the files that the playbook writes." });
  }

  /** Gives the reason why it cannot be kept. */
  async #keepOutput(file: FoundFile): Promise<[reason: string, hint: string] | undefined> {
    const { name, stats } = file;
    if (stats && !stats.isFile()) return ["only regular files are, and no link is followed", "Copy the file instead."];
    if (!isPlainPath(name) || this.#masker.maskText(name) !== name)
      return ["a name may hold no secret, backslash or control character", "Rename the file."];
    const written = await this.writer.write(file, this.#masker);
    if (!written) return ["keyward cannot open it", "Give it a UTF-8 name, and let its owner read it."];
    const { isBinary, ...kept } = written;
    if (!isBinary || !kept.masked) return void this.#outputs.push({ name, ...kept });
    await this.writer.remove(kept);
    return ["masking the secret in it would damage a binary file", "Keep credentials out of the file."];
  }

  async #noteDiscarded(files: AsyncIterable<FoundFile>): Promise<void> {
    const names: string[] = [];
    for await (const { name, stats, matched } of files) {
      this.#isLost ||= !name.startsWith(".") && !stats?.isDirectory();
      if (matched.length > 0 || stats?.isDirectory() || SCRATCH.test(name)) continue;
      if (names.push(name) > MOST_FILES) break;
    }
    if (names.length === 0) return;
    const count =
      names.length > MOST_FILES ? `More than ${counted(MOST_FILES, "file")}` : counted(names.length, "file");
    this.#warnings.push({
      message: `${count} that the execution wrote ${names.length === 1 ? "was" : "were"} discarded: ${this.#some(names)}.`,
      hint: "To keep a file, list it under the playbook's `outputs`. Write scratch files under $TMPDIR.",
    });
  }

  async #keepForRetry(found: AsyncIterable<FoundFile>, known: readonly KnownSecret[]): Promise<void> {
    const limit = this.execution.runtime.settings.max_output_bytes;
    const files: FoundFile[] = [];
    let bytes = 0;
    for await (const file of found) {
      bytes += file.stats?.isFile() ? file.stats.size : 0;
      if (files.push(file) <= MOST_FILES && bytes <= limit) continue;
      const message = `The work directory was discarded, as it holds more than ${limitsOf(limit)}.`;
      this.#isLost = true;
      return void this.#warnings.push({ message, hint: "A retry cannot use its files. Run the playbook anew." });
    }
    const storable = known.filter((secret) => this.#mayBeStored(secret));
    const strict = new Masker(known.filter((secret) => !this.#mayBeStored(secret)).map(({ secret }) => secret));
    const discarded: string[] = [];
    for (const file of files) {
      const { name, stats } = file;
      const mode = (stats?.mode ?? 0) & PERMISSIONS;
      const hasSecret = this.#masker.maskText(name) !== name || (await holdsSecret(file, this.#masker));
      const mayBeStored = !hasSecret || (strict.maskText(name) === name && !(await holdsSecret(file, strict)));
      const written = mayBeStored && stats?.isFile() ? await this.writer.write(file, strict) : undefined;
      if (written) this.#work.push({ name, mode, content: { id: written.id, chunks: written.chunks } });
      else if (mayBeStored && stats?.isDirectory()) this.#work.push({ name, mode });
      else discarded.push(name);
      if (hasSecret && mayBeStored) this.#secretsInWork = storable;
    }
    if (discarded.length === 0) return;
    this.#warnings.push({
      message: `A retry will lack ${counted(discarded.length, "discarded file")}: ${this.#some(discarded)}.`,
      hint: "Links, files that keyward cannot open, and files that hold a strict secret which may not rest in this store are not kept.",
    });
  }

  /** As for a result: a strict secret may rest only in a store of its own regions, and a cluster's serves all. */
  #mayBeStored(secret: KnownSecret): boolean {
    const { isCluster, region = "" } = this.execution.runtime;
    return boundsOf([secret]).every(
      ({ confinedTo }) => !confinedTo || (!isCluster && confinedTo.includes(region.toLowerCase())),
    );
  }

  #fail(message: string, hint: string): void {
    this.failure ??= failure("unknown", "OUTPUT_NOT_KEPT", message, hint);
  }

  #some(names: readonly string[]): string {
    const shown = names.slice(0, MOST_NAMED).map((name) => `\`${this.#masker.maskText(name)}\``);
    return shown.join(", ") + (names.length > MOST_NAMED ? " and others" : "");
  }
}

function overLimit(bytes: number): [reason: string, hint: string] {
  return [
    `an execution keeps at most ${limitsOf(bytes)}`,
    "Write large files to a bucket, or raise `engine.max_output_bytes`.",
  ];
}

function limitsOf(bytes: number): string {
  return `${counted(MOST_FILES, "file")} or ${counted(bytes, "byte")}`;
}
