import { existsSync } from "node:fs";
import { replaceFile } from "../agent/secret-file.js";
import { readText } from "../files.js";

const SAVE_EVERY_MS = 1_000;

/** Keeps a listing's cursor between runs. It never runs ahead of the output, so a kill can repeat records and skips none. */
export class CursorFile {
  /** The cursor after the last record that was printed. */
  cursor: string | undefined;
  readonly #path: string;
  readonly #timer = setInterval(() => void this.#save().catch(() => undefined), SAVE_EVERY_MS).unref();
  #saved: string | undefined;
  #saving: Promise<void> = Promise.resolve();

  private constructor(path: string, cursor: string | undefined) {
    this.#path = path;
    this.cursor = this.#saved = cursor;
  }

  /** A file that is absent is made empty, so that one which cannot be written fails before anything is printed. */
  static async open(path: string): Promise<CursorFile> {
    const text = existsSync(path) ? (await readText(path)).trim() : "";
    if (text === "") await replaceFile(path, Buffer.alloc(0));
    return new CursorFile(path, text || undefined);
  }

  close(): Promise<void> {
    clearInterval(this.#timer);
    return this.#save();
  }

  #save(): Promise<void> {
    const write = async (): Promise<void> => {
      const { cursor } = this;
      if (cursor === undefined || cursor === this.#saved) return;
      await new Promise<void>((resolve, reject) =>
        process.stdout.write("", (error) => (error ? reject(error) : resolve())),
      );
      await replaceFile(this.#path, Buffer.from(`${cursor}\n`));
      this.#saved = cursor;
    };
    return (this.#saving = this.#saving.then(write, write));
  }
}
