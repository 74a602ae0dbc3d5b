import { createHash } from "node:crypto";
import { newId } from "../../../core/ids.js";
import type { Masker } from "../../../core/mask/masker.js";
import type { Statement } from "../../../store/database.js";
import { type StoredFile, removeChunk, saveChunk } from "../../../store/engine/files.js";
import type { ExecutionRows } from "../../../store/engine/rows.js";
import { type FoundFile, openFound } from "../../sandbox/walk.js";

const CHUNK_BYTES = 2 ** 20;
const STATEMENTS_PER_COMMIT = 100;

export type Commit = (statements: readonly Statement[]) => Promise<unknown>;

export interface WrittenFile extends StoredFile {
  readonly size: number;
  readonly sha256: string;
  readonly masked: boolean;
  readonly isBinary: boolean;
}

/** Copies files into the store, in commits of about a chunk each, so that none holds up other writers. */
export class FileWriter {
  #statements: Statement[] = [];
  #bytes = 0;

  constructor(
    private readonly rows: ExecutionRows,
    private readonly commit: Commit,
  ) {}

  /** Only masked bytes reach the store. Undefined if the file cannot be opened. */
  async write(file: FoundFile, masker: Masker): Promise<WrittenFile | undefined> {
    const id = newId();
    let chunks = 0;
    const facts = await scan(file, masker, (bytes) =>
      this.#add(saveChunk(this.rows, id, chunks++, bytes), bytes.length),
    );
    return facts && { ...facts, id, chunks };
  }

  async remove({ id, chunks }: StoredFile): Promise<void> {
    for (let seq = 0; seq < chunks; seq++) await this.#add(removeChunk(this.rows, id, seq), CHUNK_BYTES / 4);
  }

  /** Commits what is left together with `last`. */
  async flush(...last: Statement[]): Promise<void> {
    this.#bytes = 0;
    await this.commit([...this.#statements.splice(0), ...last]);
  }

  async #add(statement: Statement, bytes: number): Promise<void> {
    this.#statements.push(statement);
    this.#bytes += bytes;
    if (this.#bytes >= CHUNK_BYTES / 2 || this.#statements.length >= STATEMENTS_PER_COMMIT) await this.flush();
  }
}

export async function holdsSecret(file: FoundFile, masker: Masker): Promise<boolean> {
  return !masker.isEmpty && (await scan(file, masker, () => Promise.resolve()))?.masked === true;
}

/** Reads no further than the size that the walk saw, which is the one that counted towards the limit. */
async function scan(
  file: FoundFile,
  masker: Masker,
  take: (masked: Buffer) => Promise<void>,
): Promise<Omit<WrittenFile, keyof StoredFile> | undefined> {
  const handle = await openFound(file);
  if (!handle) return undefined;
  const [before, after] = [createHash("sha256"), createHash("sha256")];
  const stream = masker.stream();
  let [size, isBinary] = [0, false];
  const pass = async (bytes: Buffer): Promise<void> => {
    after.update(bytes);
    size += bytes.length;
    if (bytes.length > 0) await take(bytes);
  };
  try {
    for (let left = file.stats?.size ?? 0; left > 0;) {
      const { buffer, bytesRead } = await handle.read(Buffer.alloc(Math.min(left, CHUNK_BYTES)));
      const bytes = buffer.subarray(0, bytesRead);
      left = bytesRead === 0 ? 0 : left - bytesRead;
      before.update(bytes);
      isBinary ||= bytes.includes(0);
      await pass(stream.write(bytes));
    }
  } finally {
    await handle.close();
  }
  await pass(stream.end());
  const sha256 = after.digest("hex");
  return { size, sha256, isBinary, masked: sha256 !== before.digest("hex") };
}
