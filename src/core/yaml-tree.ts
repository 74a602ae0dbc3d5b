import {
  type Alias,
  type Document,
  type Node,
  type Pair,
  type Scalar,
  type YAMLMap,
  isAlias,
  isMap,
  isScalar,
  isSeq,
} from "yaml";
import { type Json, type JsonObject, MAX_JSON_DEPTH, exactInteger, exactNumber, isObject } from "./json.js";
import type { Finding } from "./problems.js";

const MAX_REPEATED_MIB = 4;
const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?$/i;
const BARE_POINT = /^-?(?:\.\d+|(?:0|[1-9]\d*)\.)$/;

type Member = Pair<Scalar, Node | null>;

export class YamlError extends Error {
  readonly offset: number;

  constructor(
    node: Node,
    message: string,
    readonly hint: string,
  ) {
    super(message);
    this.offset = node.range?.[0] ?? 0;
  }
}

/**
 * A parsed document's value, and the position of each part. The parser's own conversion searches
 * the document for each alias, and bounds their number but not their size.
 */
export class YamlTree {
  readonly value: Json;
  readonly #root: Node | null;
  readonly #anchors = new Map<string, Node>();
  readonly #targets = new Map<Alias, Node>();
  readonly #members = new Map<Node, Map<string, Member>>();
  #repeated = 0;

  /** Throws a `YamlError`. */
  constructor({ contents }: Document) {
    this.#root = contents;
    this.value = this.#valueOf(contents, 0, false);
  }

  /** The place of the finding, or of the nearest part above it that exists. */
  offsetOf({ path, atKey }: Finding): number {
    let node = this.#root;
    let offset = node?.range?.[0] ?? 0;
    for (const [depth, key] of path.entries()) {
      const parent = isAlias(node) ? this.#targets.get(node) : node;
      const member = parent ? this.#members.get(parent)?.get(String(key)) : undefined;
      node = (isSeq<Node>(parent) ? parent.items[Number(key)] : member?.value) ?? null;
      const marker = member && (!isScalar(node) || (atKey && depth === path.length - 1)) ? member.key : node;
      if (!marker) break;
      offset = marker.range?.[0] ?? offset;
    }
    return offset;
  }

  #valueOf(node: Node | null, depth: number, isRepeat: boolean): Json {
    if (!node) return null;
    if (isAlias(node)) return this.#valueOf(this.#follow(node), depth, true);
    if (node.anchor && !isRepeat) this.#anchors.set(node.anchor, node);
    if (isScalar(node)) return scalarValue(node);
    if (depth === MAX_JSON_DEPTH) {
      const message = `The value is nested more than ${MAX_JSON_DEPTH} levels deep.`;
      throw new YamlError(node, message, "Nest it less deeply, with no circular alias.");
    }
    if (isMap(node)) return this.#objectOf(node, depth + 1, isRepeat);
    return node.items.map((item) => this.#valueOf(item as Node, depth + 1, isRepeat));
  }

  /** A key that is written wins over a merged one, and an earlier merged one over a later. */
  #objectOf(map: YAMLMap, depth: number, isRepeat: boolean): JsonObject {
    const members = new Map<string, Member>();
    const values = new Map<string, Json>();
    for (const member of map.items as Member[]) {
      const key = (this.#valueOf(member.key, depth, isRepeat) ?? "") as string;
      if (members.has(key))
        throw new YamlError(member.key, "Invalid YAML: Map keys must be unique.", "Keep one of the two keys.");
      const value = this.#valueOf(member.value, depth, isRepeat);
      if (member.key.source === "<<" && member.key.type === "PLAIN") {
        for (const [name, item] of merged(member, value)) if (!values.has(name)) values.set(name, item);
      } else {
        members.set(key, member);
        values.set(key, value);
      }
    }
    this.#members.set(map, members);
    return Object.fromEntries(values);
  }

  #follow(alias: Alias): Node {
    const target = this.#targets.get(alias) ?? this.#anchors.get(alias.source);
    if (!target) throw new YamlError(alias, "An alias has no anchor before it.", "Quote a value that starts with `*`.");
    this.#targets.set(alias, target);
    const [start = 0, end = 0] = target.range ?? [];
    this.#repeated += end - start;
    if (this.#repeated > MAX_REPEATED_MIB * 2 ** 20) {
      throw new YamlError(
        alias,
        `The aliases repeat more than ${MAX_REPEATED_MIB} MiB of text.`,
        "Use fewer, or move data out.",
      );
    }
    return target;
  }
}

/**
 * A number keeps its spelling. One that JSON cannot spell, such as `0012345`, `+4930123` or `123e456`, is more
 * likely an identifier than a quantity, and stays text.
 */
function scalarValue({ value, source = "", tag }: Scalar): Json {
  if (typeof value !== "number" && typeof value !== "bigint") return value as Json;
  if (tag !== undefined || BARE_POINT.test(source)) return typeof value === "bigint" ? exactInteger(value) : value;
  const isFinite = typeof value === "bigint" || Number.isFinite(value);
  return isFinite && JSON_NUMBER.test(source) ? exactNumber(source) : source;
}

function merged({ key }: Member, value: Json): [string, Json][] {
  return (Array.isArray(value) ? value : [value]).flatMap((source) => {
    if (isObject(source)) return Object.entries(source);
    throw new YamlError(key, "`<<` merges something that is not a mapping.", "Give it a mapping, or a list of them.");
  });
}
