import { hash } from "node:crypto";
import type { Path } from "../../core/problems.js";
import type { RenderOptions, UndefinedPolicy } from "../../template/types.js";
import type { Ref } from "../machine/protocol.js";

// A gap is a place in a text where a null or undefined value printed as nothing. These keep track of where such texts are.

const GAP = ".gap-";
const EVERYWHERE = `${GAP}all`;
/** A reference is a key in the store, so it must stay short. */
const MOST_MARKS = 100;

/** The paths of texts with a gap. */
export class GapPaths {
  readonly list: Path[] = [];
  /** Each path, and those of the lists and mappings that hold it. */
  readonly #keys = new Set<string>();

  constructor(paths: readonly Path[] = []) {
    for (const path of paths) this.add(path);
  }

  get keys(): ReadonlySet<string> {
    return this.#keys;
  }

  add(path: Path): void {
    const last = this.list.at(-1);
    if (last && keyOf(last) === keyOf(path)) return;
    this.list.push(path);
    for (let depth = 0; depth <= path.length; depth++) this.#keys.add(keyOf(path.slice(0, depth)));
  }

  /** Whether the value at `path` is such a text, or holds one. */
  has(path: Path): boolean {
    return this.#keys.has(keyOf(path));
  }

  /** The options for rendering the text at `path`, which add its gaps. */
  noting(options: RenderOptions & { readonly onUndefined: UndefinedPolicy }, path: Path): RenderOptions {
    const noteGap = (below: Path = []): void => this.add([...path, ...below]);
    return { ...options, onUndefined: { ...options.onUndefined, noteGap } };
  }
}

/**
 * The part of a variable's reference that says where its value has gaps. If there are too many to name, a mark
 * covers that place in every item of a list. If there are still too many, one mark covers the whole value.
 */
export function gapMarks(paths: readonly Path[]): string {
  const fitting = [paths, paths.map(inAnyItem)]
    .map((each) => new GapPaths(each).keys)
    .find(({ size }) => size <= MOST_MARKS);
  return fitting ? Array.from(fitting, markOf).join("") : EVERYWHERE;
}

/** As `GapPaths.has`, for the value under a reference. */
export function marksGap(ref: Ref, path: Path): boolean {
  if (!ref.includes(GAP)) return false;
  return [EVERYWHERE, markOf(keyOf(path)), markOf(keyOf(inAnyItem(path)))].some((mark) => ref.includes(mark));
}

function inAnyItem(path: Path): Path {
  return path.map((key) => (/^\d+$/.test(String(key)) ? "\u0001" : key));
}

function keyOf(path: Path): string {
  return JSON.stringify(path.map(String));
}

function markOf(key: string): string {
  return GAP + hash("sha256", key).slice(0, 8);
}
