import type { Database } from "../../store/database.js";
import type { Checkpoint } from "../checkpoint.js";
import type { LogIdentity } from "../identity.js";
import type { AuditWriter } from "../record.js";
import type { Loss } from "../witness/statements.js";
import type { TrustAnchors } from "./walk.js";

/** This store's log, with what exporting and pruning need. */
export interface OwnLog extends TrustAnchors {
  readonly database: Database;
  readonly identity: LogIdentity;
  readonly writer: AuditWriter;
  readonly losses: readonly Loss[];
  /** Signs each chain's newest record, and has the witnesses countersign. */
  seal(): Promise<Checkpoint[]>;
}
