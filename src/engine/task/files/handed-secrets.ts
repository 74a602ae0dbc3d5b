import { appendFileSync, existsSync, mkdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { ExecutionRows } from "../../../store/engine/rows.js";
import { type StoredSecret, fromStored, toStored } from "../known-secrets.js";
import { type KnownSecret, SecretSet } from "../secret-set.js";

const FILE = "handed-secrets";

/**
 * The secrets that an execution's code was given, which its files are searched for even after a resume. They are
 * encrypted beside the work directory, and not in the store, so that a strict one stays in the region that used it.
 */
export class HandedSecrets {
  readonly #written = new SecretSet();

  constructor(
    private readonly rows: ExecutionRows,
    private readonly root: string,
  ) {}

  /** It writes synchronously, so that no call can run ahead of another's note of the secret that they share. */
  note(secrets: readonly KnownSecret[]): void {
    const added = secrets.filter((known) => !this.#written.has(known));
    if (added.length === 0) return;
    mkdirSync(this.root, { recursive: true, mode: 0o700 });
    const line = this.rows.seal(added.map(toStored), FILE).toString("base64");
    appendFileSync(join(this.root, FILE), `${line}\n`, { mode: 0o600 });
    for (const known of added) this.#written.add(known);
  }

  async read(): Promise<KnownSecret[]> {
    const path = join(this.root, FILE);
    const lines = existsSync(path) ? (await readFile(path, "utf8")).split("\n").slice(0, -1) : [];
    return lines.flatMap((line) => this.rows.open(Buffer.from(line, "base64"), FILE) as StoredSecret[]).map(fromStored);
  }
}
