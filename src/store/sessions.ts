import { randomBytes } from "node:crypto";
import { hasCode } from "../core/errors.js";
import type { Store } from "./index.js";

const OWNER = "session:";
const TICKET = /^(?<id>(?<expiry>\d{13})[0-9a-f]{32})\.(?<sealed>[\w-]+)$/;

/**
 * Lets a browser or a Vault client hold a secret that it cannot read. It has the ciphertext, as a ticket, and the store has
 * that one ticket's key. So every process on the store can open it, and none can once it is ended.
 */
export class LoginSessions {
  constructor(private readonly store: Pick<Store, "database" | "dataKeys">) {}

  /** Gives the ticket, and deletes the keys of expired tickets. */
  async begin(secret: Buffer, lifetimeMs: number): Promise<string> {
    const now = Date.now();
    const id = `${now + lifetimeMs}${randomBytes(16).toString("hex")}`;
    const { key, save } = await this.store.dataKeys.create(OWNER + id);
    const sweep = "DELETE FROM data_keys WHERE owner BETWEEN ? AND ? AND owner LIKE ?";
    await this.store.database.commit([{ sql: sweep, params: [`${OWNER}0`, `${OWNER}${now}`, `${OWNER}%`] }, save]);
    return `${id}.${key.encrypt(secret, id).toString("base64url")}`;
  }

  /** Undefined when the ticket is expired, ended or made up. */
  async open(ticket: string): Promise<Buffer | undefined> {
    const { id, expiry, sealed } = TICKET.exec(ticket)?.groups ?? {};
    if (id === undefined || sealed === undefined || Number(expiry) <= Date.now()) return undefined;
    try {
      return (await this.store.dataKeys.open(OWNER + id)).decrypt(Buffer.from(sealed, "base64url"), id);
    } catch (error) {
      if (hasCode(error, "not_found", "decryption_failed")) return undefined;
      throw error;
    }
  }

  expiryOf(ticket: string): number {
    return Number(TICKET.exec(ticket)?.groups?.expiry);
  }

  /** A made-up ticket causes no write. */
  async end(ticket: string): Promise<void> {
    if (!(await this.open(ticket))) return;
    await this.store.database.commit([this.store.dataKeys.remove(OWNER + ticket.slice(0, ticket.indexOf(".")))]);
  }
}
