import { newId } from "../../core/ids.js";
import { Secret } from "../../core/secret.js";
import type { Statement } from "../../store/database.js";
import type { ExecutionRows } from "../../store/engine/rows.js";
import { readSecrets, saveSecret } from "../../store/engine/values.js";
import { type KnownSecret, type LabelSource, SecretSet } from "./secret-set.js";

type StoredSecret = LabelSource & { readonly base64: string; readonly structured: boolean };

/** The secrets that an execution's data holds, against which all that it shows is masked. They are stored with it. */
export class KnownSecrets extends SecretSet {
  /** The rows that this process has read or written. */
  readonly #ids = new Set<string>();
  #writes: Statement[] = [];

  constructor(private readonly rows: ExecutionRows) {
    super();
  }

  async load(): Promise<void> {
    for (const [id, stored] of await readSecrets(this.rows, this.#ids)) {
      const { base64, structured, ...source } = stored as StoredSecret;
      this.#ids.add(id);
      this.add({ ...source, secret: new Secret(Buffer.from(base64, "base64"), structured) });
    }
  }

  /** Adds secrets and stores them with the next commit. Gives the number that were new. */
  keep(secrets: readonly KnownSecret[]): number {
    const added = secrets.filter((known) => this.add(known));
    for (const { secret, ...source } of added) {
      const id = newId();
      const stored: StoredSecret = {
        ...source,
        base64: secret.reveal().toString("base64"),
        structured: secret.structured,
      };
      this.#ids.add(id);
      this.#writes.push(saveSecret(this.rows, id, stored));
    }
    return added.length;
  }

  takeWrites(): Statement[] {
    return this.#writes.splice(0);
  }
}
