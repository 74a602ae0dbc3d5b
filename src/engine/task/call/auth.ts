import { type Json, type JsonObject, isObject } from "../../../core/json.js";
import { didYouMean } from "../../../core/suggest.js";
import { configError } from "../../tools/errors.js";

/** The entry that the operator configures to let playbooks use keyward's own Google login. */
const AMBIENT_GOOGLE_ENTRY = "gcp_adc";

/** Where a credential comes from. */
export type CredentialOrigin =
  | { readonly from: "entry"; readonly name: string }
  /** The operator's entry that replaces an ambient login or a variable. A playbook's own entry of that name does not count. */
  | { readonly from: "operator"; readonly name: string }
  | { readonly from: "provider"; readonly name: string; readonly provider: string; readonly reference: string }
  | { readonly from: "token"; readonly name: string };

/** One credential of a call, whichever shape `auth:` gave it. */
export interface Auth {
  readonly localName: string;
  /** Absent when `fields` are the whole credential. */
  readonly source?: CredentialOrigin;
  readonly type?: string;
  /** Values that the playbook gives itself. */
  readonly fields: JsonObject;
}

const INLINE_KEYS = ["token", "username", "password", "header", "value", "scope"];
const NAMING_KEYS = ["credential", "key", "name", "secret_name"];
/** A mapping with none of these is a map of local names. */
const ITEM_KEYS = [...INLINE_KEYS, ...NAMING_KEYS, "type", "source", "service", "fields", "inject", "provider"];
const SOURCES = ["credential", "inline", "adc", "env", "secret"];

/** Reads a rendered `auth:`. `place` is where it stands in the tool: `auth`, or a dotted path. */
export function readAuth(value: Json, place: string): Auth[] {
  if (!isMapOfItems(value)) return readItem(value, place, place);
  return Object.entries(value).flatMap(([name, item]) =>
    readItem(item, place === "auth" ? name : `${name}.${place}`, `${place}.${name}`),
  );
}

function isMapOfItems(value: Json): value is JsonObject {
  if (!isObject(value)) return false;
  // Only `fields` holds a mapping in an item, so `token: {key: ...}` is a local name.
  return Object.entries(value).every(([key, item]) => !ITEM_KEYS.includes(key) || (key !== "fields" && isObject(item)));
}

function readItem(item: Json, localName: string, place: string): Auth[] {
  if (!isObject(item)) return [{ localName, source: { from: "entry", name: nameIn(item, place) }, fields: {} }];
  const writtenType = [item.type, item.tool, item.service].find((word) => typeof word === "string")?.toLowerCase();
  if (writtenType === "none") return [];

  const ambient = writtenType === "gcp_adc" || item.source === "adc";
  const source: CredentialOrigin | undefined = ambient
    ? { from: "operator", name: AMBIENT_GOOGLE_ENTRY }
    : sourceOf(item, localName, place);
  const fields = { ...pick(item, INLINE_KEYS), ...(isObject(item.fields) && item.fields) };
  if (!source) checkInline(fields, place);
  const type = ambient ? "bearer" : writtenType;
  return [{ localName, fields, ...(source && { source }), ...(type !== undefined && { type }) }];
}

function sourceOf(item: JsonObject, localName: string, place: string): CredentialOrigin | undefined {
  const source = item.source ?? "credential";
  if (typeof source !== "string" || !SOURCES.includes(source)) {
    const suggestion = typeof source === "string" ? didYouMean(source, SOURCES) : undefined;
    throw configError(`\`${place}.source\` is not a known source.`, suggestion ?? `Use one of: ${SOURCES.join(", ")}.`);
  }
  const key = NAMING_KEYS.find((candidate) => Object.hasOwn(item, candidate));
  const tokenWins = item.type === "bearer" && Object.hasOwn(item, "token");
  if (source === "inline" || key === undefined || tokenWins) return undefined;

  const name = nameIn(item[key] ?? null, `${place}.${key}`);
  if (typeof item.provider === "string") {
    const provider = item.provider === "secret_manager" ? "gcp" : item.provider;
    return { from: "provider", name: localName, provider, reference: name };
  }
  return { from: source === "credential" ? "entry" : "operator", name };
}

/** A step never runs without the credential that it was meant to have. */
function nameIn(value: Json, place: string): string {
  const name = typeof value === "string" ? value.trim() : "";
  if (name !== "") return name;
  throw configError(
    `\`${place}\` names no credential.`,
    "Give it an entry's name, and set any variable that it reads.",
  );
}

function checkInline(fields: JsonObject, place: string): void {
  const empty = ["token", "password", "value"].find((key) => fields[key] === null);
  if (empty !== undefined || fields.token === "") {
    throw configError(`\`${place}.${empty ?? "token"}\` is empty.`, "Set the variable that it reads.");
  }
  if (Object.keys(fields).length === 0) {
    throw configError(`\`${place}\` names no credential.`, "Add `credential`, with the name of an entry.");
  }
}

function pick(item: JsonObject, keys: readonly string[]): JsonObject {
  return Object.fromEntries(Object.entries(item).filter(([key]) => keys.includes(key)));
}
