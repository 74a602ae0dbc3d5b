import * as z from "zod";
import { isObject } from "../../core/json.js";
import { complain } from "../../core/settings.js";
import { didYouMean } from "../../core/suggest.js";
import { policyShape } from "../../residency/settings.js";

export const MAX_NAME_LENGTH = 512;

/** How an entry gets its value. */
export type EntryForm =
  "provider" | "credential" | "static" | "bearer" | "oauth2" | "google_id_token" | "setting" | "gcp_adc";

const FORM_OF_KIND = {
  secrets: "provider",
  secret_manager: "provider",
  credential: "credential",
  credential_ref: "credential",
  google: "credential",
  google_oauth: "credential",
  google_service_account: "credential",
  static: "static",
  bearer: "bearer",
  oauth2: "oauth2",
  google_id_token: "google_id_token",
} as const satisfies Record<string, EntryForm>;

type Kind = keyof typeof FORM_OF_KIND;

export const kinds = Object.keys(FORM_OF_KIND) as Kind[];

/** Each form needs one key of each list. */
const REQUIRED: Partial<Record<EntryForm, readonly (readonly (keyof Entry)[])[]>> = {
  provider: [["provider"]],
  static: [["map"]],
  bearer: [["token", "credential", "ref"]],
  oauth2: [["endpoint"]],
  google_id_token: [["target_audience"], ["service_account_secret", "service_account_credential"]],
};

const OPERATOR_KEYS = ["allow_free_code", "value", "values"];
const POLICY_KEYS = [...Object.keys(policyShape), "public"];

const template = z.string().min(1);
const templates = z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]));

export const entryShape = {
  name: z.string().min(1).max(MAX_NAME_LENGTH).describe("What `auth:`, templates and workers call it."),
  kind: z.enum(kinds).optional().describe("How it gets its value. Default: from the other keys."),
  type: z.string().optional().describe("How `auth:` applies it, such as `postgres`. Default: from the keys."),
  description: z.string().optional(),
  provider: z.string().min(1).optional().describe("A key under `providers`, a provider type, or `local`."),
  map: templates.optional().describe("Output keys, each with a reference, or with a value under `kind: static`."),
  ref: template.optional().describe("With `provider`, the reference of a single value. Otherwise as `credential`."),
  credential: template.optional().describe("Another entry, or a stored credential."),
  auth: template.optional().describe("The credential that logs in to the provider, in place of keyward's own login."),
  token: template.optional().describe("The token of a `bearer` entry."),
  endpoint: template.optional().describe("The token URL of an `oauth2` entry."),
  method: z
    .string()
    .regex(/^(POST|GET|PUT)$/i, "must be POST, GET or PUT")
    .optional(),
  headers: templates.optional().describe("Headers of the token request."),
  data: templates.optional().describe("Fields of the token request."),
  target_audience: template.optional().describe("The audience of a Google ID token."),
  service_account_secret: template.optional().describe("A reference to a service account's key in a provider."),
  service_account_credential: template.optional().describe("A credential that holds a service account's key."),
  scopes: z.array(z.string()).optional().describe("OAuth scopes of a minted Google token."),
  scope: z
    .enum(["global", "catalog", "shared", "local", "execution"])
    .optional()
    .describe("Under `local` or `execution`, each execution gets a read, lease or token of its own."),
  token_type: z.string().optional().describe("The `token_type` that a token reports."),
  auto_renew: z.boolean().optional().describe("Keep the value fresh between requests too."),
  ttl_seconds: z.number().nonnegative().optional().describe("Cache it for less time than `cache.ttl`."),
  public: z.array(z.string()).optional().describe("Keys that are not masked."),
  ...policyShape,
};

/** A keychain entry, as plain data. */
export type Entry = Readonly<z.output<z.ZodObject<typeof entryShape>>>;

/** An entry of a playbook. Unknown keys are dropped, unless they look like a policy that would not hold. */
export const entrySchema: z.ZodType<Entry> = z.preprocess((input, context) => {
  if (!isObject(input)) return input;
  for (const key of Object.keys(input)) checkUnknownKey(key, context);
  // NoETL writes an unset key as null, and an unset region as empty text too.
  return Object.fromEntries(Object.entries(input).filter(([key, value]) => value !== null && !isBlank(key, value)));
}, z.object(entryShape).superRefine(checkForm));

function isBlank(key: string, value: unknown): boolean {
  return value === "" && (key === "region" || key === "auth");
}

function checkUnknownKey(key: string, context: z.RefinementCtx): void {
  if (Object.hasOwn(entryShape, key)) return;
  const suggestion = didYouMean(key, POLICY_KEYS);
  if (OPERATOR_KEYS.includes(key)) {
    complain(context, [key], "is for the operator's configuration only", "Ask the operator to configure the entry.");
  } else if (suggestion) {
    complain(context, [key], "looks like a policy, but is not a known key", suggestion);
  }
}

export function formOf(
  entry: Pick<Entry, "type" | "provider" | "credential" | "ref"> & { kind?: string | undefined },
): EntryForm {
  if (entry.kind === "setting" || entry.kind === "gcp_adc") return entry.kind;
  if (entry.kind !== undefined) return FORM_OF_KIND[entry.kind as Kind];
  if (entry.provider !== undefined) return "provider";
  // NoETL's Python engine reads `type` as the kind when there is none.
  return (entry.credential ?? entry.ref) === undefined && isKind(entry.type) ? FORM_OF_KIND[entry.type] : "credential";
}

/** The type that an entry gives its credential, where `type` does not just stand in for `kind`. */
export function declaredType({ type, token_type }: Pick<Entry, "type" | "token_type">): string | undefined {
  const standsForKind = isKind(type) && type !== "bearer" && !type.startsWith("google_");
  return (
    (standsForKind ? undefined : type)?.toLowerCase() ?? token_type?.toLowerCase().match(/^(bearer|api_key)$/)?.[0]
  );
}

function isKind(word: string | undefined): word is Kind {
  return word !== undefined && Object.hasOwn(FORM_OF_KIND, word);
}

export function checkForm(entry: Omit<Entry, "kind"> & { kind?: string | undefined }, context: z.RefinementCtx): void {
  const form = formOf(entry);
  for (const choices of REQUIRED[form] ?? []) {
    const given = choices.filter((key) => entry[key] !== undefined);
    const names = choices.map((key) => `\`${key}\``).join(" or ");
    if (given.length === 0) complain(context, [], `needs ${names}`, `Add ${names}.`);
    if (given.length > 1) complain(context, [], `takes ${names}, but only one`, "Remove one.");
  }
  if (entry.map && form !== "provider" && form !== "static") {
    complain(context, ["map"], "needs a provider to read from", "Add `provider`, or `kind: static` for plain values.");
  }
  if (entry.map && entry.ref !== undefined) complain(context, ["ref"], "cannot go with `map`", "Remove one.");
}
