import { type JsonObject, own } from "../core/json.js";
import type { ResidencyException } from "../store/exceptions.js";

/** The exceptions in force, indexed so that finding one does not depend on how many there are. */
export class ExceptionIndex {
  /** For an entry and a client, each list of workload keys that an exception is limited by. */
  readonly #keyLists = new Map<string, Map<string, string[]>>();
  /** By entry, client and workload values: the exception that ends last. */
  readonly #exceptions = new Map<string, ResidencyException>();

  constructor(exceptions: readonly ResidencyException[]) {
    for (const exception of exceptions.toSorted((a, b) => a.expires_at.localeCompare(b.expires_at))) {
      const owner = JSON.stringify([exception.entry, exception.client]);
      const keys = Object.keys(exception.workload).sort();
      const lists = this.#keyLists.get(owner) ?? new Map<string, string[]>();
      this.#keyLists.set(owner, lists.set(JSON.stringify(keys), keys));
      this.#exceptions.set(owner + valuesOf(exception.workload, keys), exception);
    }
  }

  /** `caller` is a client's name or `client/subject`. An exception can name either. */
  find(entry: string, caller: string, workload: Readonly<JsonObject>, now: number): ResidencyException | undefined {
    return [caller, caller.split("/")[0]]
      .map((client) => JSON.stringify([entry, client]))
      .flatMap((owner) =>
        [...(this.#keyLists.get(owner)?.values() ?? [])].map((keys) =>
          this.#exceptions.get(owner + valuesOf(workload, keys)),
        ),
      )
      .find((exception) => exception && Date.parse(exception.expires_at) > now);
  }
}

/** A number counts as its text, since both make the same reference. */
function valuesOf(workload: Readonly<JsonObject>, keys: readonly string[]): string {
  const values = keys.map((key) => own(workload, key));
  return JSON.stringify([keys, values.map((value) => (typeof value === "object" ? null : value?.toString()))]);
}
