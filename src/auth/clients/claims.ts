import * as z from "zod";
import { KeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, own } from "../../core/json.js";

/** The keys that lead to a claim, such as `["kubernetes.io", "namespace"]`. */
export type ClaimPath = readonly string[];

/** The verified claims that a client's settings use, each under its `claimKey`. */
export type Claims = Readonly<Record<string, string>>;

interface Slot {
  readonly path: ClaimPath;
  /** Characters that set the claim apart from a wildcard or another claim, and so may not be in it. */
  readonly separators: readonly string[];
}

/** Text with `{{ claims.name }}` in it. */
export type ClaimTemplate = readonly (string | Slot)[];

const KEY = /\.([A-Za-z_][\w-]*)|\["([^"]+)"\]|\['([^']+)'\]/g;
const PATH = new RegExp(`^claims(?:${KEY.source})+$`);
const PLACEHOLDER = /\{\{(.*?)\}\}/;

/** No wildcard, and nothing that a provider's grammar reads as a separator, a dot segment or an escape. */
const PLAIN_CLAIM = /^[A-Za-z0-9][\w.+=-]{0,252}$/;

const TEMPLATE_HINT = 'Write a claim as {{ claims.tenant }} or {{ claims["kubernetes.io"].namespace }}.';

export const claimTemplate = z.string().transform((text, context): ClaimTemplate => {
  // Splitting on a group leaves literal text at even places, and expressions at odd ones.
  const pieces = text.split(PLACEHOLDER);
  const refuse = (message: string, hint: string): never => {
    context.addIssue({ code: "custom", message, params: { hint } });
    return z.NEVER;
  };
  const template: (string | Slot)[] = [];
  for (const [index, piece] of pieces.entries()) {
    if (index % 2 === 0) {
      if (/\{[{%]/.test(piece)) return refuse("has a template that is not a claim", TEMPLATE_HINT);
      template.push(piece);
      continue;
    }
    const path = parseClaimPath(piece.trim());
    if (!path) return refuse("has a template that is not a claim", TEMPLATE_HINT);
    const separators = separatorsAround(pieces, index);
    if (separators.includes("*")) {
      return refuse(
        "has a claim that touches a `*` or another claim, so that `acme` would also stand for `acme2`",
        "Put a separator between them, as in `{{ claims.tenant }}/*`.",
      );
    }
    template.push({ path, separators });
  }
  return template;
});

/** Reads `claims.a["b.c"]`. */
export function parseClaimPath(expression: string): ClaimPath | undefined {
  if (!PATH.test(expression)) return undefined;
  return [...expression.matchAll(KEY)].map(([, name, double, single]) => name ?? double ?? single ?? "");
}

export function claimKey(path: ClaimPath): string {
  return path.join(" > ");
}

export function claimAt(payload: JsonObject, path: ClaimPath): Json | undefined {
  return path.reduce<Json | undefined>((value, key) => (isObject(value) ? own(value, key) : undefined), payload);
}

export function pathsIn(template: ClaimTemplate): ClaimPath[] {
  return template.flatMap((part) => (typeof part === "string" ? [] : [part.path]));
}

/** Throws `unauthenticated` when a claim is absent, or could be read as more than a name. */
export function fillClaims(template: ClaimTemplate, claims: Claims): string {
  return template.map((part) => (typeof part === "string" ? part : plainClaim(part, claims))).join("");
}

function plainClaim({ path, separators }: Slot, claims: Claims): string {
  const key = claimKey(path);
  const value = own(claims, key);
  if (value === undefined) {
    throw new KeywardError("unauthenticated", `The claim \`${key}\` is missing.`, "Have the issuer add it, as text.");
  }
  if (!PLAIN_CLAIM.test(value) || separators.some((separator) => value.includes(separator))) {
    const except = separators.map((separator) => ` Here it may not hold \`${separator}\`.`).join("");
    throw new KeywardError(
      "unauthenticated",
      `The claim \`${key}\` is not a plain name.`,
      `It may hold letters, digits and, after the first, \`. _ - + =\`.${except}`,
    );
  }
  return value;
}

/** In `{{ claims.tenant }}_*`, the tenant `a` would reach the entries of a tenant `a_b`, so there may be none. */
function separatorsAround(pieces: readonly string[], index: number): string[] {
  const wildcarded = pieces.map((piece, place) => (place % 2 === 0 ? piece : "*"));
  const before = wildcarded.slice(0, index).join("").split("/").at(-1) ?? "";
  const after =
    wildcarded
      .slice(index + 1)
      .join("")
      .split("/")[0] ?? "";
  return [...(before.includes("*") ? [before.slice(-1)] : []), ...(after.includes("*") ? [after.charAt(0)] : [])];
}
