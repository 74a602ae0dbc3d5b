import { newId } from "../../core/ids.js";
import { Secret } from "../../core/secret.js";
import type { Statement } from "../../store/database.js";
import type { ExecutionRows } from "../../store/engine/rows.js";
import { newestSecrets, saveSecret } from "../../store/engine/values.js";
import { type KnownSecret, type LabelSource, SecretSet } from "./secret-set.js";

const FIRST_READ = 8;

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
  /** The rows that this process has read, each with the number that it had read before. */
  readonly #read = new Map<string, number>();
  #writes: Statement[] = [];

  constructor(private readonly rows: ExecutionRows) {
    super();
  }

  /** Reads from the newest back until none is missing, so that catching up costs no more than what is new. */
  async load(): Promise<void> {
    for (let limit = FIRST_READ; ;) {
      const before = this.#read.size;
      const { newest, total } = await newestSecrets(this.rows, limit);
      // A load beside this one may meanwhile have read rows that `total` does not count.
      const unread = newest.filter(({ id }) => (this.#read.get(id) ?? before) >= before);
      for (const { id, open } of unread.filter((row) => !this.#read.has(row.id)).reverse()) {
        this.add(fromStored(open() as StoredSecret));
        this.#read.set(id, this.#read.size);
      }
      const missing = total - before - unread.length;
      if (missing <= 0 || newest.length < limit) return;
      limit = 2 * (limit + missing);
    }
  }

  /** Adds secrets and stores them with the next commit. Gives the number that were new. */
  keep(secrets: readonly KnownSecret[]): number {
    const added = secrets.filter((known) => this.add(known));
    for (const known of added) this.#writes.push(saveSecret(this.rows, newId(), toStored(known)));
    return added.length;
  }

  takeWrites(): Statement[] {
    return this.#writes.splice(0);
  }
}
