import { type Caller, type Identity, operatorIn } from "../../core/caller.js";
import { mapValues } from "../../core/json.js";
import type { AuthSettings } from "../settings.js";
import { callerFor, stillIdentifies } from "./caller.js";

type DirectorySettings = Pick<AuthSettings, "clients" | "region">;

/** The configured clients. Loads nothing of the server, so that the engine can use it alone. */
export interface Clients {
  /** The identity's grants as they stand now. Undefined when the configuration no longer admits it. */
  callerOf(identity: Identity): Caller | undefined;
  reload(settings: DirectorySettings): void;
}

export function createClients(initial: DirectorySettings): Clients {
  let settings = initial;
  return {
    callerOf: (identity) => findCaller(settings, identity),
    reload(next): void {
      settings = next;
    },
  };
}

function findCaller({ clients, region }: DirectorySettings, identity: Identity): Caller | undefined {
  if (identity.kind === "operator") return operatorIn(region);
  const client = clients.find(({ name }) => name === identity.client);
  const claims = identity.claims && mapValues(identity.claims, String);
  if (!client || !stillIdentifies(client, claims)) return undefined;
  try {
    return callerFor(client, claims);
  } catch {
    // The settings now use a claim that was not kept when the identity signed in.
    return undefined;
  }
}
