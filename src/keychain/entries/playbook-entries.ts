import { isTemplate } from "../../template/index.js";
import { sourceNames } from "./check.js";
import { type Entry, formOf } from "./schema.js";
import { templatesOf } from "./templates.js";

/** A playbook's own entries. A request carries only those that it can reach, so it costs the same however many there are. */
export class PlaybookEntries {
  readonly haveDestinations: boolean;
  readonly #byName: ReadonlyMap<string, Entry>;

  constructor(private readonly all: readonly Entry[]) {
    this.haveDestinations = all.some(({ destinations }) => destinations);
    // The first of two with one name wins.
    this.#byName = new Map(all.toReversed().map((entry) => [entry.name, entry]));
  }

  has(name: string): boolean {
    return this.#byName.has(name);
  }

  /** Whether the playbook's templates or a token endpoint of its choice may give the value, which is then not as stored. */
  composes(name: string): boolean {
    const entry = this.#byName.get(name);
    if (!entry || formOf(entry) === "provider") return false;
    return this.reachedFrom(name).some((each) => !["provider", "credential"].includes(formOf(each)));
  }

  /** The entry of this name and those that it is built on. All of them, if the workload chooses one. */
  reachedFrom(name: string): readonly Entry[] {
    const names = new Set([name]);
    const reached: Entry[] = [];
    for (const each of names) {
      const entry = this.#byName.get(each);
      if (!entry) continue;
      if (templatesOf(entry).some(({ role, source }) => role === "name" && isTemplate(source))) return this.all;
      reached.push(entry);
      for (const source of sourceNames(entry)) names.add(source).add(source.trim());
    }
    return reached;
  }
}
