import { AUTHORITY_KEYS } from "../../core/credential.js";
import { type Subject, splitReference } from "../../core/glob.js";
import { isConnectionFact } from "../../core/mask/parts.js";
import type { RuleClause } from "../../residency/rule-set.js";
import type { ConfiguredEntry } from "../settings.js";
import { type EntrySources, type SecretPattern, clauseOf, patternsByField, underlying } from "./entry-rules.js";

// Each glob here begins with a topic. A lookup names its topics, and so meets only the entries that it inherits from,
// however many others read the same secret.

/** The keys that lead to a value within a secret. */
type Field = readonly string[];

export const RESIDENCY_TOPIC = "residency ";

/** The type of what no provider holds. No provider's type has a space. */
const COMPUTED = "computed entry";
/** Connection facts by name, which often hold a whole login. */
const DATABASE_KEY = /^(?:db|database)$/i;

/** Besides those that every tool reads, PostgreSQL's own name. */
const AUTHORITY_NAMES = [...AUTHORITY_KEYS, "sslrootcert"];

/**
 * What each configured entry passes on to the others that give the same value. Of entries that say the same about a
 * secret only the first counts, so that the work for one entry does not grow with the number of the others.
 */
export function* inheritableRules(sources: EntrySources): Generator<RuleClause> {
  const said = new Set<string>();
  for (const entry of sources.configured.values()) {
    const hasResidency = (entry.residency ?? "none") !== "none";
    if (!hasResidency && !entry.destinations) continue;
    const source = underlying(entry, sources);
    const patterns = patternsByField(source, sources);
    if (patterns.length === 0) patterns.push(...computedPatterns(source, source !== entry));
    const byMatch = new Map<string, SecretPattern>();
    for (const pattern of patterns) {
      const { field = [], key } = pattern;
      const isBound = entry.destinations && !isShown(source, key, field.at(-1));
      const [type, glob] = splitReference(pattern.match);
      for (const topic of [...(hasResidency ? [RESIDENCY_TOPIC] : []), ...(isBound ? topicsOfBound(field) : [])]) {
        byMatch.set(`${type}:${topic}${glob}`, pattern);
      }
    }
    for (const [match, pattern] of byMatch) {
      const clause = clauseOf(entry, { ...pattern, match }, sources);
      const content = JSON.stringify([match, clause.endpoint, clause.defaultHome, clause.rule]);
      if (!said.has(content)) yield clause;
      said.add(content);
    }
  }
}

/** Finds the entries whose `destinations` are on this field, on one that holds it, or on one within it. */
export function destinationTopics(field: Field): string[] {
  return [...[...parentsOf(field), field].map((each) => topicOf("at", each)), topicOf("within", field)];
}

function topicsOfBound(field: Field): string[] {
  return [topicOf("at", field), ...parentsOf(field).map((parent) => topicOf("within", parent))];
}

/** For a configured entry that reads no provider and no stored credential. */
export function computedSubject(entry: ConfiguredEntry): Subject {
  const settings = settingsOf(entry).map(({ name }) => name);
  return { type: COMPUTED, names: [literal(["entry", entry.name]), ...settings] };
}

function computedPatterns(entry: ConfiguredEntry, isNamed: boolean): SecretPattern[] {
  const settings = settingsOf(entry).flatMap(({ name, key }) => (isShown(entry, key, key) ? [] : name));
  const names = isNamed ? [literal(["entry", entry.name]), ...settings] : settings;
  return names.map((name) => ({ match: `${COMPUTED}:${name}` }));
}

/** One variable or file is one secret, whichever entry offers it. */
function settingsOf({ value, values = {} }: ConfiguredEntry): { name: string; key: string | undefined }[] {
  const settings = value ? [[undefined, value] as const] : Object.entries(values);
  return settings.flatMap(([key, { variable, file }]) =>
    (variable ?? file) === undefined ? [] : { key, name: literal([variable, file]) },
  );
}

/** Entries for different services may share what is no secret, such as an authority's certificate or a user's name. */
function isShown(entry: ConfiguredEntry, key: string | undefined, fieldName: string | undefined): boolean {
  if (key === undefined) return false;
  if (entry.public?.includes(key) === true || AUTHORITY_NAMES.includes(key)) return true;
  return isConnectionFact(key) && isConnectionFact(fieldName ?? "") && !DATABASE_KEY.test(key);
}

function parentsOf(field: Field): Field[] {
  return field.map((_, depth) => field.slice(0, depth));
}

function topicOf(relation: "at" | "within", field: Field): string {
  return `${relation} ${literal(field)} `;
}

/** In hex, which has no wildcard and no capital. */
function literal(words: readonly (string | undefined)[]): string {
  return Buffer.from(JSON.stringify(words)).toString("hex");
}
