import BetterSqlite from "better-sqlite3";
import { parseJson, stringifyJson } from "../../core/json.js";

const HELD_IN_MEMORY = 10_000;

interface Spill {
  readonly handle: BetterSqlite.Database;
  readonly put: BetterSqlite.Statement<[string, string]>;
  readonly take: BetterSqlite.Statement<[string], string>;
}

/** A map of JSON values whose memory is bounded: the excess goes to a temporary file that SQLite removes. */
export class SpillingMap<Value extends object> {
  readonly #held = new Map<string, Value>();
  #spill: Spill | undefined;

  /** The key must be absent. */
  put(key: string, value: Value): void {
    if (this.#held.size < HELD_IN_MEMORY) this.#held.set(key, value);
    else (this.#spill ??= openSpill()).put.run(key, stringifyJson(value));
  }

  /** Removes the key, and gives its value. */
  take(key: string): Value | undefined {
    const held = this.#held.get(key);
    if (this.#held.delete(key)) return held;
    const text = this.#spill?.take.get(key);
    return text === undefined ? undefined : (parseJson(text) as Value);
  }

  /** Gives every value, and empties the map. */
  *drain(): Generator<Value> {
    yield* this.#held.values();
    const rows = this.#spill?.handle.prepare<[], string>("SELECT value FROM items").pluck().iterate() ?? [];
    for (const text of rows) yield parseJson(text) as Value;
    this.clear();
  }

  clear(): void {
    this.#held.clear();
    this.#spill?.handle.close();
    this.#spill = undefined;
  }
}

function openSpill(): Spill {
  const handle = new BetterSqlite("");
  handle.exec("CREATE TABLE items (key TEXT PRIMARY KEY, value TEXT NOT NULL); BEGIN");
  return {
    handle,
    put: handle.prepare("INSERT INTO items VALUES (?, ?)"),
    take: handle.prepare<[string], string>("DELETE FROM items WHERE key = ? RETURNING value").pluck(),
  };
}
