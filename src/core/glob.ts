export type GlobMatcher = (text: string) => boolean;

/**
 * `*` matches any characters but `/`, `**` any at all, and nothing else is special.
 * It follows every way to match at once, where a regular expression would backtrack.
 */
export function compileGlob(glob: string): GlobMatcher {
  const [prefix = "", ...rest] = glob.split(/(\*+)/);
  if (rest.length === 0) return (text) => text === glob;
  const pairs = rest.flatMap((stars, index) =>
    index % 2 === 0 ? [{ crossesSlash: stars.length > 1, literal: rest[index + 1] ?? "" }] : [],
  );
  if (glob === `${prefix}**`) return (text) => text.startsWith(prefix);
  return (text) => {
    if (!text.startsWith(prefix)) return false;
    let reached = [prefix.length];
    for (const { crossesSlash, literal } of pairs) reached = advance(text, reached, crossesSlash, literal);
    return reached.at(-1) === text.length;
  };
}

/** Where a wildcard and then `literal` can end, having started at any of `starts`. Both lists rise. */
function advance(text: string, starts: readonly number[], crossesSlash: boolean, literal: string): number[] {
  const ends: number[] = [];
  let position = 0;
  for (const start of starts) {
    if (start < position) continue;
    const slash = crossesSlash ? -1 : text.indexOf("/", start);
    const limit = slash === -1 ? text.length : slash;
    for (position = start; position <= limit; position++) {
      if (text.startsWith(literal, position)) ends.push(position + literal.length);
    }
  }
  return ends;
}

/** A secret, as rules and grants see it. */
export interface Subject {
  readonly type: string;
  /** Its canonical reference, then any other name that it has. */
  readonly names: readonly string[];
  /** Its backend ignores letter case, and its names are in lower case. */
  readonly caseless?: boolean | undefined;
}

/** For a `type:reference` glob. The type is matched apart, so that no wildcard reaches across the colon. */
export function compileSubjectGlob(glob: string): (subject: Subject) => boolean {
  const [typeGlob, referenceGlob] = splitReference(glob);
  const matchesType = compileGlob(typeGlob);
  const exactly = compileGlob(referenceGlob);
  const caselessly = compileGlob(referenceGlob.toLowerCase());
  return ({ type, names, caseless }) => matchesType(type) && names.some(caseless ? caselessly : exactly);
}

/** `type:canonical`, as records and errors name a secret. */
export function refOf({ type, names }: Subject): string {
  return `${type}:${String(names[0])}`;
}

export function splitReference(text: string): [type: string, reference: string] {
  const colon = text.indexOf(":");
  return [text.slice(0, colon), text.slice(colon + 1)];
}
