import { newId } from "../../core/ids.js";
import { Secret } from "../../core/secret.js";
import type { Statement } from "../../store/database.js";
import type { ExecutionRows } from "../../store/engine/rows.js";
import { readSecrets, saveSecret } from "../../store/engine/values.js";
import { type KnownSecret, type LabelSource, SecretSet } from "./secret-set.js";

export type StoredSecret = LabelSource & { readonly base64: string; readonly structured: boolean };

/** In the clear, to be encrypted. */
export function toStored({ secret, ...source }: KnownSecret): StoredSecret {
  return { ...source, base64: secret.reveal().toString("base64"), structured: secret.structured };
}

export function fromStored({ base64, structured, ...source }: StoredSecret): KnownSecret {
  return { ...source, secret: new Secret(Buffer.from(base64, "base64"), structured) };
}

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
      this.#ids.add(id);
      this.add(fromStored(stored as StoredSecret));
    }
  }

  /** Adds secrets and stores them with the next commit. Gives the number that were new. */
  keep(secrets: readonly KnownSecret[]): number {
    const added = secrets.filter((known) => this.add(known));
    for (const known of added) {
      const id = newId();
      this.#ids.add(id);
      this.#writes.push(saveSecret(this.rows, id, toStored(known)));
    }
    return added.length;
  }

  takeWrites(): Statement[] {
    return this.#writes.splice(0);
  }
}
