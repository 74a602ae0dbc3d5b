import { KeywardError } from "../../core/errors.js";
import { newId } from "../../core/ids.js";
import type { DataKeys } from "../data-key.js";
import type { Database, SqlValue } from "../database.js";
import { isStorableName } from "../names.js";
import { retryConflicts } from "../statements.js";

export interface StoredPlaybook {
  readonly catalogId: string;
  readonly path: string;
  readonly version: number;
  readonly content: string;
  readonly createdAt: string;
  /** An identity, as JSON. */
  readonly registeredBy: string;
  /** What was known of that identity at the time, as JSON. Release 0.1 did not store it. */
  readonly author: string | undefined;
}

type Registration = Pick<StoredPlaybook, "path" | "content" | "registeredBy" | "author">;

interface Row {
  readonly id: string;
  readonly path: string;
  readonly version: number;
  readonly content: Buffer;
  readonly created_at: string;
  readonly registered_by: string;
  readonly author: string | null;
}

/** Registered playbooks. They are encrypted, since authors write passwords into them. */
export class CatalogTable {
  constructor(
    private readonly database: Database,
    private readonly dataKeys: DataKeys,
  ) {}

  /** Only a path's last registrant may add a version: anyone else could get code run with that client's grants. */
  add(registration: Registration, replaceAny: boolean): Promise<StoredPlaybook> {
    const { path, content, registeredBy, author } = registration;
    return retryConflicts(async () => {
      const [latest] = await this.database.query<{ version: number; registered_by: string }>(
        "SELECT version, registered_by FROM catalog WHERE path = ? ORDER BY version DESC LIMIT 1",
        [path],
      );
      if (latest && latest.registered_by !== registeredBy && !replaceAny) {
        const hint = "Choose another `metadata.path`, or have an administrator register it.";
        throw new KeywardError("forbidden", `Another client has registered \`${path}\`.`, hint);
      }
      const catalogId = newId();
      const version = (latest?.version ?? 0) + 1;
      const createdAt = new Date().toISOString();
      const { key, save } = await this.dataKeys.create(ownerOf(catalogId));
      const encrypted = key.encrypt(Buffer.from(content), ownerOf(catalogId));
      await this.database.commit([
        save,
        {
          sql: "INSERT INTO catalog (id, path, version, content, registered_by, author, created_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
          params: [catalogId, path, version, encrypted, registeredBy, author ?? null, createdAt],
        },
      ]);
      return { ...registration, catalogId, version, createdAt };
    });
  }

  /** Newest first. */
  list(): Promise<StoredPlaybook[]> {
    return this.#select("ORDER BY created_at DESC, version DESC", []);
  }

  async byId(id: string): Promise<StoredPlaybook | undefined> {
    return (await this.#select("WHERE id = ?", [id]))[0];
  }

  /** The latest version unless one is named. */
  async byPath(path: string, version?: number): Promise<StoredPlaybook | undefined> {
    const found = await (version === undefined
      ? this.#select("WHERE path = ? ORDER BY version DESC LIMIT 1", [path])
      : this.#select("WHERE path = ? AND version = ?", [path, version]));
    return found[0];
  }

  async #select(clauses: string, params: readonly SqlValue[]): Promise<StoredPlaybook[]> {
    // PostgreSQL answers a value that it cannot hold with an error, which would look like an outage.
    if (params.some((param) => (typeof param === "string" ? !isStorableName(param) : !Number.isSafeInteger(param))))
      return [];
    const rows = await this.database.query<Row>(`SELECT * FROM catalog ${clauses}`, params);
    return Promise.all(
      rows.map(async ({ id, path, version, content, created_at, registered_by, author }) => {
        const key = await this.dataKeys.open(ownerOf(id));
        const text = key.decrypt(content, ownerOf(id)).toString();
        const registrant = { registeredBy: registered_by, author: author ?? undefined };
        return { catalogId: id, path, version, content: text, createdAt: created_at, ...registrant };
      }),
    );
  }
}

function ownerOf(id: string): string {
  return `playbook:${id}`;
}
