import { LRUCache } from "lru-cache";
import { type JsonObject, stringifyJson } from "../../core/json.js";
import type { Backends } from "../../providers/backend.js";
import { RuleSet } from "../../residency/rules.js";
import type { ConfiguredEntry, KeychainSettings } from "../settings.js";
import { Compiler, type DeclaredEntry, type CompileContext, type EntryMap, find, pick } from "./compile.js";
import type { CompiledEntry } from "./compiled-entry.js";
import type { Entry } from "./schema.js";

const MAX_RECIPES = 5_000;
const MAX_KEY_CHARACTERS = 8_000_000;

/** The entries that one request can see. */
interface View {
  readonly id: number;
  readonly playbook: EntryMap | undefined;
  /** For each declared entry, the workload's keys that any of its entryCache has depended on. */
  readonly keysRead: Map<string, Set<string | undefined>>;
}

/** Remembers entryCache under one configuration, since rendering and locating cost far more than judging. */
export class EntryCache {
  readonly library: CompileContext;
  readonly #memo = new LRUCache<string, CompiledEntry>({
    max: MAX_RECIPES,
    maxSize: MAX_KEY_CHARACTERS,
    sizeCalculation: (_, key) => key.length,
  });
  readonly #configuredView: View = { id: 0, playbook: undefined, keysRead: new Map() };
  readonly #playbookViews = new WeakMap<readonly Entry[], View>();
  #views = 0;

  constructor({ keychain, rules, region }: KeychainSettings, backends: Backends) {
    this.library = { backends, configured: entryMapOf(keychain), rules: new RuleSet(rules), serverRegion: region };
  }

  find(name: string, entries: readonly Entry[] | undefined): DeclaredEntry {
    return find(name, this.#viewOf(entries).playbook, this.library.configured);
  }

  compile(found: DeclaredEntry, entries: readonly Entry[] | undefined, workload: Readonly<JsonObject>): CompiledEntry {
    if (found.origin === "peer") return new Compiler(this.library, undefined, {}).compile(found);
    const view = this.#viewOf(found.origin === "playbook" ? entries : undefined);
    const { name } = found.entry;
    const known = this.#memo.get(keyOf(view, name, workload));
    if (known) return known;

    const compiler = new Compiler(this.library, view.playbook, workload);
    const compiled = compiler.compile(found);
    if (compiler.keysRead.size > 0) {
      view.keysRead.set(name, new Set([...(view.keysRead.get(name) ?? []), ...compiler.keysRead]));
    }
    this.#memo.set(keyOf(view, name, workload), compiled);
    return compiled;
  }

  #viewOf(entries: readonly Entry[] | undefined): View {
    if (!entries?.length) return this.#configuredView;
    let view = this.#playbookViews.get(entries);
    if (!view) {
      view = { id: ++this.#views, playbook: entryMapOf(entries), keysRead: new Map() };
      this.#playbookViews.set(entries, view);
    }
    return view;
  }
}

function keyOf({ id, keysRead }: View, name: string, workload: Readonly<JsonObject>): string {
  const keys = keysRead.get(name);
  return `${id}\n${keys ? stringifyJson(pick(workload, keys)) : ""}\n${name}`;
}

/** The first of two entries with one name wins, as in NoETL. */
function entryMapOf(entries: readonly ConfiguredEntry[]): EntryMap {
  return new Map(entries.toReversed().map((entry) => [entry.name, entry]));
}
