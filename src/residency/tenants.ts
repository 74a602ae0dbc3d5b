import { compileGlob } from "../core/glob.js";
import type { Pausable } from "../core/slices.js";

export const TENANT = "{tenant}";
export const MAX_TENANT_LENGTH = 256;

export interface Tenant {
  readonly name: string;
  readonly region: string;
  readonly allowed_regions: readonly string[];
}

/** By name in lower case, since spreadsheets and some providers do not keep letter case. */
export type TenantDirectory = ReadonlyMap<string, Tenant>;

/** One tenant's row before and after a change. Null is not listed. */
export interface TenantChange {
  readonly tenant: string;
  readonly from: string | null;
  readonly to: string | null;
  readonly allowed_from?: readonly string[];
  readonly allowed_to?: readonly string[];
}

export function* tenantChanges(before: TenantDirectory, after: TenantDirectory): Pausable<TenantChange[]> {
  const changes: TenantChange[] = [];
  const compare = (tenant: string, old: Tenant | undefined, next: Tenant | undefined): void => {
    const [allowed_from = [], allowed_to = []] = [old?.allowed_regions, next?.allowed_regions];
    const sameAllowed = allowed_from.join() === allowed_to.join();
    if (old?.region === next?.region && sameAllowed) return;
    const change = { tenant, from: old?.region ?? null, to: next?.region ?? null };
    changes.push(sameAllowed ? change : { ...change, allowed_from, allowed_to });
  };
  for (const [key, next] of after) {
    compare(next.name, before.get(key), next);
    yield;
  }
  for (const [key, old] of before) {
    if (!after.has(key)) compare(old.name, old, undefined);
    yield;
  }
  return changes;
}

/** Why the text that `{tenant}` stands for could not be found in a reference. */
export function tenantPatternProblem(pattern: string): string | undefined {
  const [before = "", after = "", ...more] = pattern.split(TENANT);
  if (more.length > 0) return `Write ${TENANT} once.`;
  if (/\*\*|\*[^/]*$/.test(before)) return `Before ${TENANT}, write no \`**\`, and no \`*\` in the same segment.`;
  return after.startsWith("*") ? `Put a separator after ${TENANT}, as in \`${TENANT}-*\`.` : undefined;
}

/**
 * For a pattern with `{tenant}`: the texts that it can stand for in a reference that the pattern matches.
 * Under `{tenant}-*`, the reference `acme-eu-db` gives both `acme` and `acme-eu`.
 */
export function tenantsIn(pattern: string, reference: string): string[] {
  const [before = "", after = ""] = pattern.split(TENANT);
  const leading = before.split("/");
  const segments = reference.split("/", leading.length);
  const segment = segments.at(-1) ?? "";
  const segmentStart = segments.join("/").length - segment.length;
  const start = segmentStart + (leading.at(-1) ?? "").length;
  const matchesRest = compileGlob(after);
  const names: string[] = [];
  for (let end = start + 1; end <= Math.min(segmentStart + segment.length, start + MAX_TENANT_LENGTH); end++) {
    if (matchesRest(reference.slice(end))) names.push(reference.slice(start, end));
  }
  return names;
}
