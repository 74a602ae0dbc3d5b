import { KeywardError } from "../core/errors.js";
import { newId } from "../core/ids.js";
import { type JsonObject, isObject, parseJson, stringifyJson } from "../core/json.js";
import { Secret } from "../core/secret.js";
import type { DataKeys } from "./data-key.js";
import type { Database } from "./database.js";
import { invalidation } from "./invalidations.js";
import { checkName, isStorableName } from "./names.js";
import { retryConflicts } from "./statements.js";

const MAX_CREDENTIAL_BYTES = 2 ** 20;

interface Labels {
  readonly meta?: JsonObject | undefined;
  readonly tags?: readonly string[] | undefined;
  readonly description?: string | undefined;
}

export interface CredentialDraft extends Labels {
  readonly name: string;
  readonly type: string;
  /** The text of a JSON object, which is kept byte for byte. */
  readonly data: Secret;
}

export interface CredentialSummary extends Labels {
  readonly id: string;
  readonly name: string;
  readonly type: string;
  readonly created_at: string;
  readonly updated_at: string;
}

export interface StoredCredential extends CredentialSummary {
  readonly data: Secret;
}

type SummaryRow = Omit<CredentialSummary, keyof Labels> & { readonly labels: string };
type Row = SummaryRow & { readonly data: Buffer };

/** Stored credentials. A change invalidates the name in every process; the caller writes the audit record. */
export class Credentials {
  constructor(
    private readonly database: Database,
    private readonly dataKeys: DataKeys,
  ) {}

  /** Replaces the credential of that name, which keeps its id. Labels that are left out are cleared. */
  async set(draft: CredentialDraft): Promise<CredentialSummary> {
    checkDraft(draft);
    const { name, type, meta, tags, description } = draft;
    const labels = stringifyJson({ meta, tags, description });
    return retryConflicts(async () => {
      const found = await this.#row(name);
      const existing = found?.name === name ? found : undefined;
      const now = new Date().toISOString();
      const row = {
        id: existing?.id ?? newId(),
        name,
        type,
        labels,
        created_at: existing?.created_at ?? now,
        updated_at: now,
      };
      // A fresh key and nonce for every value: a key taken from an old backup opens no later one.
      const { key, save } = await this.dataKeys.create(ownerOf(row));
      await this.database.commit([
        // First, because the counter's row lock serialises changes to credentials.
        ...invalidation({ name }),
        this.dataKeys.remove(ownerOf(row)),
        save,
        {
          sql: `INSERT INTO credentials (id, name, type, data, labels, created_at, updated_at) VALUES (?, ?, ?, ?, ?, ?, ?)
                ON CONFLICT (id) DO UPDATE
                SET type = excluded.type, data = excluded.data, labels = excluded.labels, updated_at = excluded.updated_at`,
          params: [row.id, name, type, key.encrypt(draft.data.reveal(), bindingOf(row)), labels, row.created_at, now],
        },
      ]);
      return summaryOf(row);
    });
  }

  /** A name wins over an id. */
  async get(nameOrId: string): Promise<StoredCredential | undefined> {
    let row = await this.#row(nameOrId);
    while (row) {
      try {
        const key = await this.dataKeys.open(ownerOf(row));
        return { ...summaryOf(row), data: new Secret(key.decrypt(row.data, bindingOf(row)), true) };
      } catch (error) {
        // The credential may have been replaced or removed between reading it and reading its key.
        const latest = await this.#row(nameOrId);
        if (latest?.data.equals(row.data)) throw error;
        row = latest;
      }
    }
    return undefined;
  }

  /** Like `get`, but decrypts nothing. */
  async describe(nameOrId: string): Promise<CredentialSummary | undefined> {
    const row = await this.#row(nameOrId);
    return row && summaryOf(row);
  }

  /** Newest first. */
  async list(): Promise<CredentialSummary[]> {
    const rows = await this.database.query<SummaryRow>(
      "SELECT id, name, type, labels, created_at, updated_at FROM credentials ORDER BY created_at DESC, id DESC",
    );
    return rows.map(summaryOf);
  }

  /** What was removed, or undefined when there was no such credential. */
  async remove(nameOrId: string): Promise<CredentialSummary | undefined> {
    const found = await this.describe(nameOrId);
    if (!found) return undefined;
    await this.database.commit([
      ...invalidation({ name: found.name }),
      { sql: "DELETE FROM credentials WHERE id = ?", params: [found.id] },
      this.dataKeys.remove(ownerOf(found)),
    ]);
    return found;
  }

  async #row(nameOrId: string): Promise<Row | undefined> {
    if (!isStorableName(nameOrId)) return undefined;
    const rows = await this.database.query<Row>("SELECT * FROM credentials WHERE name = ? OR id = ?", [
      nameOrId,
      nameOrId,
    ]);
    return rows.find(({ name }) => name === nameOrId) ?? rows[0];
  }
}

function checkDraft({ name, type, data }: CredentialDraft): void {
  checkName(name, "A credential's name");
  checkName(type, "A credential's type");
  if (data.byteLength > MAX_CREDENTIAL_BYTES) {
    throw new KeywardError("too_large", `The data of credential \`${name}\` is larger than 1 MiB.`);
  }
  if (!data.isText || !isObject(parseJson(data.revealText()))) {
    const hint = 'Give it as an object, such as {"user": "app", "password": "..."}.';
    throw new KeywardError("invalid_request", `The data of credential \`${name}\` is not a JSON object.`, hint);
  }
}

function summaryOf({ id, name, type, labels, created_at, updated_at }: SummaryRow): CredentialSummary {
  return { id, name, type, ...(parseJson(labels) as Labels), created_at, updated_at };
}

function ownerOf({ id }: { readonly id: string }): string {
  return `credential:${id}`;
}

/** Grants and rules go by name, so a row renamed in the database must not open. */
function bindingOf({ name, type }: SummaryRow): string {
  return `credential ${stringifyJson(name)} of type ${stringifyJson(type)}`;
}
