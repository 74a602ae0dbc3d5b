import type { Credential } from "../../../core/credential.js";
import { type Json, isObject, plainNumber, mapValues } from "../../../core/json.js";
import { isConnectionFact } from "../../../core/mask/forms.js";
import { SHORTEST_PATTERN } from "../../../core/mask/matcher.js";
import { Secret } from "../../../core/secret.js";
import { Recording } from "../../../template/index.js";
import { type MissingKeyHook, missingKey } from "../../../template/types.js";
import type { CallCredentials } from "./call-credentials.js";
import { withoutSpecialCharacters } from "./field-guards.js";
import type { Redactor } from "./redactor.js";
import type { Rendered, RenderInputs } from "./render.js";
import { leavesOf } from "./task-templates.js";

type Leaf = string | number | bigint;
type Change = (leaf: Leaf) => Leaf;

/** Plain letters, and still plain letters after `b64decode`. */
export const STAND_IN = "eHh4eHh4";
/** Too short to mask, so it equals no secret. */
const STAND_IN_NUMBER = 1;

export interface Rendering extends Rendered {
  /** What each `{{ }}` wrote into a longer text. */
  readonly printed: string[];
}

/** They differ only where a secret had a part. */
export interface Renderings {
  readonly real: Rendering;
  readonly harmless: Rendering;
}

interface Source {
  readonly values: RenderInputs;
  readonly keyring: Pick<CallCredentials, "readAgain">;
  /** What the templates spell out, and what they read besides the keychain. */
  readonly plain: () => Json;
  readonly render: (values: RenderInputs) => Rendered;
}

/**
 * Renders a task as it is, and again with plain letters for every secret, in the keychain and in data.
 * The second takes the branches of the first. Where letters will not do, as for `fromjson`, it gets the real value, blanked.
 */
export function renderBothWays({ values, keyring, plain, render }: Source, concealment: Redactor): Renderings {
  const recording = new Recording();
  const real = { ...render({ ...values, observer: recording }), printed: recording.printed };

  const replace: Change = (leaf) => replaceSecrets(leaf, concealment);
  let plainLeaves: Set<Json> | undefined;
  const unlessPlain =
    (change: Change): Change =>
    (leaf) =>
      (plainLeaves ??= new Set(leavesOf(plain()))).has(leaf) ? replace(leaf) : change(leaf);
  const observer = recording.replay((value) =>
    blankLeaves(
      value,
      unlessPlain(blank),
      unlessPlain((leaf) => tame(replace(leaf))),
    ),
  );
  const harmless = render({
    ...values,
    observer,
    keyring: { read: (source) => keyring.readAgain(source) },
    scope: mapValues(values.scope, (value) => (value === undefined ? value : changeAll(value, replace))),
    inputValues: mapValues(values.inputValues, (value) => changeAll(value, replace)),
    reveal: (credential) => blankCredential(credential, replace),
  });
  return { real, harmless: { ...harmless, printed: observer.printed } };
}

/** A number that only has a secret's digits among its own is no secret. */
function replaceSecrets(leaf: Leaf, concealment: Redactor): Leaf {
  const replaced = concealment.replaceIn(String(leaf), STAND_IN);
  if (typeof leaf === "string") return replaced;
  return replaced === STAND_IN ? STAND_IN_NUMBER : leaf;
}

function blank(leaf: Leaf): Leaf {
  if (typeof leaf === "string") return leaf === "" ? leaf : STAND_IN;
  return String(leaf).length < SHORTEST_PATTERN ? leaf : STAND_IN_NUMBER;
}

/** The keys and connection facts inside a secret are shown, but may no more bring a special character than the rest. */
function tame(leaf: Leaf): Leaf {
  return typeof leaf === "string" ? withoutSpecialCharacters(leaf) : leaf;
}

function blankCredential({ value, publicKeys }: Credential, replace: Change): Json {
  const blanked = (secret: Secret): Json => blankLeaves(secret.revealJson(), blank, (leaf) => tame(replace(leaf)));
  if (value instanceof Secret) return blanked(value);
  return mapValues(value, (secret, key) =>
    isConnectionFact(key) || publicKeys.includes(key) ? changeAll(secret.revealJson(), replace) : blanked(secret),
  );
}

function blankLeaves(value: Json, ofSecret: Change, ofShown: Change): Json {
  if (Array.isArray(value)) return value.map((item) => blankLeaves(item, ofSecret, ofShown));
  if (!isObject(value)) return changeAll(value, ofSecret);
  const entries = Object.entries(value).map(([key, item]): [string, Json] => [
    String(ofShown(key)),
    typeof item !== "object" && isConnectionFact(key) ? changeAll(item, ofShown) : blankLeaves(item, ofSecret, ofShown),
  ]);
  return Object.fromEntries(entries);
}

/** Changes keys and values alike, and also what a view answers for a key that it lacks. */
function changeAll(value: Json, change: Change): Json {
  if (value === null || typeof value === "boolean") return value;
  if (Array.isArray(value)) return value.map((item) => changeAll(item, change));
  if (!isObject(value)) return change(plainNumber(value));
  const changed = Object.fromEntries(
    Object.entries(value).map(([key, item]) => [String(change(key)), changeAll(item, change)]),
  );
  const fallback = (value as MissingKeyHook)[missingKey];
  if (!fallback) return changed;
  const changedFallback: typeof fallback = (key) => {
    const found = fallback(key);
    return found === undefined ? found : changeAll(found, change);
  };
  return Object.assign(changed, { [missingKey]: changedFallback });
}
