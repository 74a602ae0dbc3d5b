import * as z from "zod";
import type { Json } from "../../core/json.js";
import { policyShape } from "../../residency/settings.js";
import { type CompiledEntry, sourcesOf } from "../entries/compiled-entry.js";

/** One entry behind a read, as its record keeps it so that the read can be judged again under another policy. */
const partSchema = z.object({
  name: z.string(),
  origin: z.enum(["playbook", "configuration", "stored", "peer"]),
  /** Its grant comes with that of a configured entry built on it. */
  covered: z.boolean().optional(),
  provider: z.string().optional(),
  subjects: z.array(z.object({ type: z.string(), names: z.array(z.string()), caseless: z.boolean().optional() })),
  /** The home inside its references. */
  located: z.string().optional(),
  declared: z.object(policyShape).omit({ destinations: true, replicas: true }).optional(),
});

export const provenanceSchema = z.array(partSchema);
export type ProvenancePart = z.output<typeof partSchema>;

/** Undefined where the record's own fields and the configuration say it all, as they do for most reads. */
export function provenanceOf(compiled: CompiledEntry): Json | undefined {
  // The keys that are undefined are dropped when the record is written.
  return isSelfEvident(compiled) ? undefined : partsOf(compiled, false);
}

function isSelfEvident(compiled: CompiledEntry): boolean {
  return (
    (compiled.origin === "configuration" || compiled.origin === "stored") &&
    sourcesOf(compiled).length === 0 &&
    compiled.located === undefined &&
    compiled.subjects.every(({ names, caseless }) => names.length === 1 && !caseless)
  );
}

function partsOf(compiled: CompiledEntry, covered: boolean): ProvenancePart[] {
  const { entry, origin } = compiled;
  const { region, residency, allowed_regions, no_broker_fallback } = entry;
  const part = {
    name: entry.name,
    origin,
    covered: covered || undefined,
    provider: compiled.reading?.backend.name,
    subjects: compiled.subjects.map((subject) => ({ ...subject, names: [...subject.names] })),
    located: compiled.located,
    declared: { region, residency, allowed_regions, no_broker_fallback },
  };
  return [part, ...sourcesOf(compiled).flatMap((source) => partsOf(source, covered || origin === "configuration"))];
}
