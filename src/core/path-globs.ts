import { type GlobMatcher, compileGlob } from "./glob.js";

const ANY_DEPTH = Symbol("**");

interface Position {
  /** The glob's place in the list. */
  readonly glob: number;
  readonly parts: readonly (GlobMatcher | typeof ANY_DEPTH)[];
  readonly next: number;
}

/** A relative path with no `.`, `..` or empty part, backslash or control character, which is safe under any directory. */
export function isPlainPath(path: string): boolean {
  return !/[\\\p{Cc}]/u.test(path) && path.split("/").every((part) => !["", ".", ".."].includes(part));
}

/**
 * Globs over paths, matched one name at a time so that a walk can leave out directories. A wildcard does not match a
 * name that starts with a dot, and a glob that matches a directory matches all that is under it.
 */
export class PathGlobs {
  private constructor(private readonly positions: readonly Position[]) {}

  static of(globs: readonly string[]): PathGlobs {
    const partOf = (part: string): Position["parts"][number] => {
      if (part === "**") return ANY_DEPTH;
      const matches = compileGlob(part);
      return part.startsWith("*") ? (name) => !name.startsWith(".") && matches(name) : matches;
    };
    const starts = globs.map((text, glob) => ({ glob, parts: text.split("/").map(partOf), next: 0 }));
    return new PathGlobs(starts.flatMap(withSkips));
  }

  /** The places in the list of the globs that match the path so far. */
  get matched(): number[] {
    return this.positions.filter(({ parts, next }) => next === parts.length).map(({ glob }) => glob);
  }

  /** Neither this path nor any under it can match. */
  get isExhausted(): boolean {
    return this.positions.length === 0;
  }

  enter(name: string): PathGlobs {
    const reached = this.positions.flatMap((position) => {
      const part = position.parts[position.next];
      if (part === undefined || part === ANY_DEPTH) return name.startsWith(".") ? [] : withSkips(position);
      return part(name) ? withSkips({ ...position, next: position.next + 1 }) : [];
    });
    return new PathGlobs([...new Map(reached.map((each) => [`${each.glob} ${each.next}`, each])).values()]);
  }
}

/** `**` also matches no directory at all. */
function withSkips(position: Position): Position[] {
  const { parts, next } = position;
  return parts[next] === ANY_DEPTH ? [position, ...withSkips({ ...position, next: next + 1 })] : [position];
}
