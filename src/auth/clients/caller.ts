import type { Caller } from "../../core/caller.js";
import { KeywardError } from "../../core/errors.js";
import { compileGlob } from "../../core/glob.js";
import { type JsonObject, mapValues, own } from "../../core/json.js";
import { regionName } from "../../core/settings.js";
import { type Claims, claimAt, claimKey, fillClaims, pathsIn } from "./claims.js";
import { type ClientSettings, type ClaimCondition, claimsUsedBy } from "./settings.js";

/**
 * The verified claims that the client's settings use, or undefined when the client is another.
 * Of a list, such as a user's groups, only the item that met a condition is kept.
 */
export function selectClaims(
  client: ClientSettings,
  payload: JsonObject,
  conditions: readonly ClaimCondition[] = conditionsOf(client),
): Claims | undefined {
  const selected = new Map<string, string>();
  for (const path of claimsUsedBy(client)) {
    const [only, ...others] = textsOf(payload, path);
    if (only !== undefined && others.length === 0) selected.set(claimKey(path), only);
  }
  for (const condition of conditions) {
    const met = textsOf(payload, condition.path).find((text) => meets(condition, text));
    if (met === undefined) return undefined;
    selected.set(claimKey(condition.path), met);
  }
  return Object.fromEntries([...selected].sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Whether claims selected under earlier settings still identify the client. */
export function stillIdentifies(client: ClientSettings, claims: Claims | undefined): boolean {
  const conditions = conditionsOf(client);
  if (claims === undefined || conditions.length === 0) return claims === undefined && conditions.length === 0;
  return conditions.every((condition) => meets(condition, own(claims, claimKey(condition.path))));
}

/** Throws `unauthenticated` when the claims cannot fill the client's settings. */
export function callerFor(client: ClientSettings, claims?: Claims): Caller {
  const known = claims ?? {};
  const subject = conditionsOf(client)[0];
  return {
    identity: { kind: "client", client: client.name, ...(claims && { claims }) },
    name: subject ? `${client.name}/${own(known, claimKey(subject.path)) ?? ""}` : client.name,
    roles: client.roles,
    allow: client.allow.map((glob) => fillClaims(glob, known)),
    workload: mapValues(client.workload, (pin) => ("template" in pin ? fillClaims(pin.template, known) : pin.value)),
    ...regionOf(client, known),
    sealedOnly: client.sealed_only,
    team: client.team,
  };
}

function regionOf({ region, isLocal }: ClientSettings, claims: Claims): Pick<Caller, "region" | "regionSource"> {
  if (!region) return { region: undefined, regionSource: undefined };
  const name = regionName.safeParse(fillClaims(region, claims));
  if (!name.success) {
    throw new KeywardError("unauthenticated", "The claimed region is not a region name.", "Check the issuer's claim.");
  }
  const source = pathsIn(region).length > 0 ? "claim" : "configured";
  return { region: name.data, regionSource: isLocal ? "local" : source };
}

function conditionsOf({ oidc, certificate }: ClientSettings): readonly ClaimCondition[] {
  return (oidc ?? certificate)?.conditions ?? [];
}

function meets({ globs }: ClaimCondition, text: string | undefined): boolean {
  return text !== undefined && globs.some((glob) => compileGlob(glob)(text));
}

function textsOf(payload: JsonObject, path: ClaimCondition["path"]): string[] {
  const value = claimAt(payload, path);
  const items = Array.isArray(value) ? value : [value];
  return items.flatMap((item) => (item === undefined || typeof item === "object" ? [] : [String(item)]));
}
