import type { StoredCredentials } from "../audit/credentials.js";
import type { AuditLog } from "../audit/index.js";
import type { Clients } from "../auth/clients/index.js";
import type { Log } from "../core/log.js";
import type { Engine } from "../engine/drivers/engine-types.js";
import type { Schedules } from "../engine/schedules/index.js";
import type { Keychain } from "../keychain/keychain-types.js";
import type { Exceptions } from "../residency/exception-request.js";
import type { Store } from "../store/index.js";

/** What the routes call. */
export interface Services {
  readonly keychain: Keychain;
  readonly audit: AuditLog;
  readonly credentials: StoredCredentials;
  readonly exceptions: Exceptions;
  readonly store: Pick<Store, "workerKeys" | "rotate" | "keyStatus" | "dataKeys" | "database">;
  readonly engine: Engine;
  readonly schedules: Pick<Schedules, "list">;
  readonly clients: Clients;
  readonly log: Log;
}
