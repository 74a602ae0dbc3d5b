/** The globs that share their text up to a wildcard. */
interface IndexNode<T> {
  readonly values: T[];
  /** What follows `*`, and what follows `**`. */
  readonly afterWildcard: [star?: Literals<T>, doubleStar?: Literals<T>];
}

/** The literal texts that can come next. */
interface Literals<T> {
  readonly nodes: Map<string, IndexNode<T>>;
  readonly lengths: Set<number>;
}

/**
 * Finds which of many globs match a text, in time that does not grow with their number.
 * It is a tree of the globs' literal parts, and matches as `compileGlob` does.
 */
export class GlobIndex<T> {
  readonly #prefixes: Literals<T> = { nodes: new Map(), lengths: new Set() };

  add(glob: string, value: T): void {
    const [prefix = "", ...rest] = glob.split(/(\*+)/);
    let node = nodeFor(this.#prefixes, prefix);
    for (let index = 0; index < rest.length; index += 2) {
      const literals = (node.afterWildcard[rest[index] === "*" ? 0 : 1] ??= { nodes: new Map(), lengths: new Set() });
      node = nodeFor(literals, rest[index + 1] ?? "");
    }
    node.values.push(value);
  }

  matching(text: string): T[] {
    const found: T[] = [];
    const pending = [...follow(this.#prefixes, text, [0])];
    for (const [{ values, afterWildcard }, ends] of pending) {
      if (ends.at(-1) === text.length) for (const value of values) found.push(value);
      afterWildcard.forEach((literals, kind) => {
        if (!literals) return;
        for (const next of follow(literals, text, wildcardEnds(text, ends, kind === 1))) pending.push(next);
      });
    }
    return found;
  }
}

function nodeFor<T>({ nodes, lengths }: Literals<T>, literal: string): IndexNode<T> {
  const node = nodes.get(literal) ?? { values: [], afterWildcard: [] };
  nodes.set(literal, node);
  lengths.add(literal.length);
  return node;
}

/** The nodes whose literal stands at one of `starts`, each with the places where it ends. Both lists rise. */
function follow<T>({ nodes, lengths }: Literals<T>, text: string, starts: number[]): Map<IndexNode<T>, number[]> {
  const reached = new Map<IndexNode<T>, number[]>();
  for (const length of lengths) {
    for (const start of starts) {
      const node = start + length <= text.length ? nodes.get(text.slice(start, start + length)) : undefined;
      if (!node) continue;
      const ends = reached.get(node) ?? [];
      ends.push(start + length);
      reached.set(node, ends);
    }
  }
  return reached;
}

function wildcardEnds(text: string, starts: readonly number[], crossesSlash: boolean): number[] {
  const ends: number[] = [];
  let position = 0;
  for (const start of starts) {
    if (start < position) continue;
    const slash = crossesSlash ? -1 : text.indexOf("/", start);
    for (position = start; position <= (slash === -1 ? text.length : slash); position++) ends.push(position);
  }
  return ends;
}
