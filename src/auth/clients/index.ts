import { type Caller, type Identity, operatorIn } from "../../core/caller.js";
import { KeywardError, asKeywardError, orUndefined } from "../../core/errors.js";
import { type JsonObject, mapValues } from "../../core/json.js";
import { didYouMean, listed } from "../../core/suggest.js";
import type { AuthSettings } from "../settings.js";
import { callerFor, selectClaims, stillIdentifies } from "./caller.js";
import { claimAt } from "./claims.js";

type DirectorySettings = Pick<AuthSettings, "clients" | "region">;

/** The configured clients. Loads nothing of the server, so that the engine can use it alone. */
export interface Clients {
  /** The identity's grants as they stand now. Undefined when the configuration no longer accepts it. */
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

/** The caller that a client would be with these claims, for commands that ask what it may do. Throws `invalid_request`. */
export function supposeCaller({ clients, region }: DirectorySettings, name: string, payload: JsonObject = {}): Caller {
  const client = clients.find((each) => each.name === name);
  if (!client && name === "operator") return operatorIn(region);
  if (!client) {
    const names = clients.map((each) => each.name);
    const hint = didYouMean(name, names) ?? `The clients are: ${listed(names)}.`;
    throw new KeywardError("invalid_request", `There is no client \`${name}\`.`, hint);
  }
  const conditions = (client.oidc ?? client.certificate)?.conditions;
  if (!conditions) return callerFor(client);
  // A condition on a claim that was left out is taken as met.
  const given = conditions.filter(({ path }) => claimAt(payload, path) !== undefined);
  const claims = selectClaims(client, payload, given);
  if (!claims) {
    throw new KeywardError(
      "invalid_request",
      `These claims are not those of \`${name}\`.`,
      "Compare them with its settings.",
    );
  }
  try {
    return callerFor(client, claims);
  } catch (error) {
    throw new KeywardError("invalid_request", asKeywardError(error).message, `Give the claims that \`${name}\` uses.`);
  }
}

function findCaller({ clients, region }: DirectorySettings, identity: Identity): Caller | undefined {
  if (identity.kind === "operator") return operatorIn(region);
  const client = clients.find(({ name }) => name === identity.client);
  const claims = identity.claims && mapValues(identity.claims, String);
  if (!client || !stillIdentifies(client, claims)) return undefined;
  // It fails when the settings now use a claim that was not kept when the identity signed in.
  return orUndefined(() => callerFor(client, claims));
}
