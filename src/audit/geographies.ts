import { type Json, isObject, parseJson } from "../core/json.js";
import { Geography, builtInGeography, geographyTableSchema } from "../residency/geography.js";
import type { Database } from "../store/database.js";

/** A policy's text begins with its geography. Those of release 0.1 have none. */
export const HAS_GEOGRAPHY = `policy LIKE '{"geography":%'`;

/** The geography that a recorded policy holds, or the built-in one where it holds none. */
export function geographyOf(policy: Json | undefined): Geography {
  const { data } = geographyTableSchema.safeParse(isObject(policy) ? policy.geography : undefined);
  return data ? new Geography(data) : builtInGeography;
}

/** The geography of the newest policy in the store. */
export async function currentGeography(database: Database): Promise<Geography> {
  const sql = "SELECT policy FROM audit_policies ORDER BY adopted_at DESC LIMIT 1";
  const [row] = await database.query<{ policy: string }>(sql);
  return geographyOf(row && parseJson(row.policy));
}
