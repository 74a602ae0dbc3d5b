import { KeywardError } from "../../core/errors.js";
import { newId } from "../../core/ids.js";
import type { DataKeys } from "../data-key.js";
import type { Database, SqlValue } from "../database.js";
import { isStorableName } from "../names.js";
import { retryConflicts } from "../statements.js";

export interface StoredPlaybook {
  readonly catalogId: string;
  readonly team: string | undefined;
  readonly path: string;
  readonly version: number;
  readonly content: string;
  readonly createdAt: string;
  /** An identity, as JSON. */
  readonly registeredBy: string;
  /** What was known of that identity at the time, as JSON. Release 0.1 did not store it. */
  readonly author: string | undefined;
}

type Registration = Pick<StoredPlaybook, "team" | "path" | "content" | "registeredBy" | "author">;

interface Row {
  readonly id: string;
  readonly team: string;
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

  /** Outside a team, only a path's last registrant may add a version: anyone else could get code run with that client's grants. */
  add(registration: Registration, replaceAny: boolean): Promise<StoredPlaybook> {
    const { team = "", path, content, registeredBy, author } = registration;
    return retryConflicts(async () => {
      const [latest] = await this.database.query<{ version: number; registered_by: string }>(
        "SELECT version, registered_by FROM catalog WHERE team = ? AND path = ? ORDER BY version DESC LIMIT 1",
        [team, path],
      );
      if (latest && latest.registered_by !== registeredBy && team === "" && !replaceAny) {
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
          sql: "INSERT INTO catalog (id, team, path, version, content, registered_by, author, created_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
          params: [catalogId, team, path, version, encrypted, registeredBy, author ?? null, createdAt],
        },
      ]);
      return { ...registration, catalogId, version, createdAt };
    });
  }

  /** Newest first, of every team unless one is given. */
  list(only?: { readonly team: string | undefined }): Promise<StoredPlaybook[]> {
    const order = "ORDER BY created_at DESC, version DESC";
    return only ? this.#select(`WHERE team = ? ${order}`, [only.team ?? ""]) : this.#select(order, []);
  }

  async byId(id: string): Promise<StoredPlaybook | undefined> {
    return (await this.#select("WHERE id = ?", [id]))[0];
  }

  /** The latest version unless one is named. */
  async byPath(team: string | undefined, path: string, version?: number): Promise<StoredPlaybook | undefined> {
    const found = await (version === undefined
      ? this.#select("WHERE team = ? AND path = ? ORDER BY version DESC LIMIT 1", [team ?? "", path])
      : this.#select("WHERE team = ? AND path = ? AND version = ?", [team ?? "", path, version]));
    return found[0];
  }

  async #select(clauses: string, params: readonly SqlValue[]): Promise<StoredPlaybook[]> {
    // PostgreSQL answers a value that it cannot hold with an error, which would look like an outage.
    const canBeStored = (param: SqlValue): boolean =>
      typeof param === "string" ? param === "" || isStorableName(param) : Number.isSafeInteger(param);
    if (!params.every(canBeStored)) return [];
    const rows = await this.database.query<Row>(`SELECT * FROM catalog ${clauses}`, params);
    return Promise.all(
      rows.map(async (row) => ({
        catalogId: row.id,
        team: row.team || undefined,
        path: row.path,
        version: row.version,
        content: (await this.dataKeys.open(ownerOf(row.id))).decrypt(row.content, ownerOf(row.id)).toString(),
        createdAt: row.created_at,
        registeredBy: row.registered_by,
        author: row.author ?? undefined,
      })),
    );
  }
}

function ownerOf(id: string): string {
  return `playbook:${id}`;
}
