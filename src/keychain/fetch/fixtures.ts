import { KeywardError } from "../../core/errors.js";
import { isObject, own } from "../../core/json.js";
import { isLoopback } from "../../core/loopback.js";
import { Secret } from "../../core/secret.js";
import { didYouMean } from "../../core/suggest.js";
import { secretMapOf } from "../../providers/field.js";
import type { CompiledEntry } from "../entries/compiled-entry.js";
import type { ResolveRequest } from "../resolver-types.js";
import type { ResolvedValue } from "./resolved-value.js";

/** The value that stands in for an entry. It must have the keys of the entry's `map`, as a real read would. */
export function fixtureFor({ entry }: CompiledEntry, { fixtures }: ResolveRequest): ResolvedValue | undefined {
  const value = fixtures && own(fixtures, entry.name);
  if (value === undefined) return undefined;
  const missing = Object.keys(entry.map ?? {}).find((key) => !isObject(value) || !Object.hasOwn(value, key));
  if (missing !== undefined) {
    throw new KeywardError("field_not_found", `Its fixture has no key \`${missing}\`.`, "Add it to the fixtures file.");
  }
  return { value: isObject(value) ? secretMapOf(value) : Secret.fromJson(value), cached: false };
}

/** Called before anything that would read a real secret or leave this machine. */
export function refuseUnderFixtures({ fixtures, name }: ResolveRequest): void {
  if (!fixtures) return;
  const message = `\`${name}\` has no fixture, and a run on fixtures reads no provider and no stored credential.`;
  const hint = didYouMean(name, Object.keys(fixtures)) ?? "Give it a value in the fixtures file.";
  throw new KeywardError("secret_not_found", message, hint);
}

/** Where a token request goes. On fixtures that is only ever the stand-in for its origin. */
export function standInFor(url: URL, request: ResolveRequest): URL {
  const origin = request.fixtures && own(request.origins ?? {}, url.origin);
  if (origin !== undefined) return new URL(new URL(origin).origin + url.pathname + url.search);
  if (request.listedOnly || !isLoopback(url.hostname)) refuseUnderFixtures(request);
  return url;
}
