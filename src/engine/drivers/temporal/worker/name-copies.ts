import { LRUCache } from "lru-cache";
import { KeywardError } from "../../../../core/errors.js";
import { MAX_STORED_DEPTH, mapValues, parseJson, stringifyJson } from "../../../../core/json.js";
import type { ExecutionRows } from "../../../../store/engine/rows.js";
import { readValues, saveValueInParts } from "../../../../store/engine/values.js";
import { type Layers, layersOf, withLayers } from "../abridged-job.js";
import type { SentJob, TaskJob } from "../protocol.js";

const MOST_CACHED_CHARACTERS = 4 * 2 ** 20;

/** One execution's stored copies of its names. */
export class NameCopies {
  readonly #cache = new LRUCache<string, Layers>({ maxSize: MOST_CACHED_CHARACTERS });

  constructor(private readonly rows: ExecutionRows) {}

  /** The job with all its names. The copies that it asks for are durable by then. */
  async restore(sent: SentJob): Promise<TaskJob> {
    if (!("job" in sent)) return sent;
    let { job } = sent;
    for (const scope of ["shared", "local"] as const) {
      const { base, storeAs } = sent.scopes[scope] ?? {};
      if (base !== undefined) {
        const changes = layersOf(job, scope);
        const layers = mapValues(await this.#read(base), (names, layer) => ({ ...names, ...changes?.[layer] }));
        job = withLayers(job, scope, layers);
      }
      if (storeAs !== undefined) {
        const text = stringifyJson(layersOf(job, scope));
        await this.rows.commit(saveValueInParts(this.rows, refOf(storeAs), text, 0));
      }
    }
    return job;
  }

  async #read(id: string): Promise<Layers> {
    const known = this.#cache.get(id);
    if (known) return known;
    const [text] = (await readValues(this.rows, [refOf(id)])).values();
    if (text === undefined)
      throw new KeywardError("not_found", `The names of execution ${this.rows.id} are no longer stored.`);
    const layers = parseJson(text, MAX_STORED_DEPTH) as Layers;
    this.#cache.set(id, layers, { size: text.length });
    return layers;
  }
}

function refOf(id: string): string {
  return `names ${id}`;
}
