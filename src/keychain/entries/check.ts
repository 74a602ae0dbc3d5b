import { asKeywardError } from "../../core/errors.js";
import type { Finding } from "../../core/problems.js";
import { isTemplate } from "../../template/index.js";
import type { ConfiguredEntry } from "../settings.js";
import { type EntryTemplate, keychainReads, templatesOf } from "./templates.js";

/** An ARN, a Google location or AWS's region prefix. */
const REGION_IN_REFERENCE = /arn:|\/locations\/|^[a-z]+(-[a-z]+)+-\d+:/;

/** What is wrong with entries that have the right shape. Paths start at an entry's index. */
export function checkEntries(entries: readonly ConfiguredEntry[]): Finding[] {
  const findings = entries.flatMap((entry, index) =>
    [...templatesOf(entry).flatMap(checkTemplate), ...checkHome(entry)].map((finding) => ({
      ...finding,
      path: [index, ...finding.path],
    })),
  );
  return [...checkNames(entries), ...findings, ...checkCycles(entries)];
}

/** Why a template may not read the keychain as it does. */
export function keychainMisuse({ source, role }: EntryTemplate): Omit<Finding, "path"> | undefined {
  const reads = keychainReads(source);
  if (reads.length > 0 && (role === "name" || role === "reference")) {
    const message = "A reference or a name cannot read `keychain`, since it is written to the audit log.";
    return { message, hint: "Build it from the workload." };
  }
  if (!reads.includes(undefined)) return undefined;
  return { message: "The template does not name the entry that it reads.", hint: "Write `keychain.<name>.<key>`." };
}

function checkNames(entries: readonly ConfiguredEntry[]): Finding[] {
  const seen = new Set<string>();
  return entries.flatMap(({ name }, index) => {
    const repeated = seen.has(name);
    seen.add(name);
    const message = `Two keychain entries are named \`${name}\`.`;
    return repeated ? [{ path: [index, "name"], message, hint: "Rename or remove one." }] : [];
  });
}

function checkTemplate(template: EntryTemplate): Finding[] {
  try {
    const misuse = keychainMisuse(template);
    return misuse ? [{ ...misuse, path: template.path }] : [];
  } catch (error) {
    const { message, hint } = asKeywardError(error);
    return [{ path: template.path, message, hint }];
  }
}

function checkHome(entry: ConfiguredEntry): Finding[] {
  const references = templatesOf(entry).filter(({ role }) => role === "reference");
  if (entry.region !== undefined || references.some(({ source }) => REGION_IN_REFERENCE.test(source))) return [];
  const hint = "Add `region`, the secret's home.";
  if (entry.allowed_regions?.length) {
    return [
      { path: ["allowed_regions"], message: `\`${entry.name}\` has \`allowed_regions\` but no \`region\`.`, hint },
    ];
  }
  if ((entry.residency ?? "none") === "none") return [];
  const message = `\`${entry.name}\` has a policy but no \`region\`, so any server that reads it counts as its home.`;
  return [{ path: ["residency"], severity: "warning", message, hint }];
}

/** Names one cycle, since a long chain can close as many as it has entries. */
function checkCycles(entries: readonly ConfiguredEntry[]): Finding[] {
  const indexOf = new Map(entries.map(({ name }, index) => [name, index]));
  const sources = entries.map((entry) => sourceNames(entry).flatMap((name) => indexOf.get(name) ?? []));
  const entered = new Set<number>();
  const done = new Set<number>();
  for (const start of entries.keys()) {
    // A loop, not recursion, so that a long chain cannot overflow the stack.
    const trail = done.has(start) ? [] : [start];
    for (let current = trail.at(-1); current !== undefined; current = trail.at(-1)) {
      entered.add(current);
      const next = sources[current]?.pop();
      if (next === undefined) {
        done.add(current);
        trail.pop();
      } else if (!entered.has(next)) {
        trail.push(next);
      } else if (!done.has(next)) {
        const names = [...trail.slice(trail.indexOf(next)), next].map((index) => entries[index]?.name ?? "");
        return [{ path: [next], ...cycleOf(names) }];
      }
    }
  }
  return [];
}

export function cycleOf(names: readonly string[]): Omit<Finding, "path"> {
  return { message: `Keychain entries form a cycle: ${names.join(" -> ")}.`, hint: "Take one of them from elsewhere." };
}

/** A name that skips the entry itself is no cycle, and one that needs rendering is checked when it is used. */
export function sourceNames(entry: ConfiguredEntry): string[] {
  const sound = templatesOf(entry).filter((template) => checkTemplate(template).length === 0);
  const names = sound.flatMap(({ source, role }) => {
    if (role === "name") return isTemplate(source) || source === entry.name ? [] : [source];
    return keychainReads(source).filter((name) => name !== undefined);
  });
  return [...new Set(names)];
}
