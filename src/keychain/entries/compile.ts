import { KeywardError } from "../../core/errors.js";
import { type JsonObject, own, setOwn } from "../../core/json.js";
import { formatPath } from "../../core/problems.js";
import type { ConfiguredEntry } from "../settings.js";
import { bindLocally, bindStored, bindToProvider } from "./bind-rules.js";
import { cycleOf, keychainMisuse } from "./check.js";
import {
  type Binding,
  type KeyedReference,
  type Origin,
  type CompiledEntry,
  type RoutedReferences,
  type WorkloadChoice,
  summarise,
} from "./compiled-entry.js";
import { restrictsSecrets } from "./entry-rules.js";
import { inheritedByComputed, inheritsThrough } from "./inherited-policy.js";
import type { EntryMap, OperatorPolicy } from "./operator-policy.js";
import { checkName, renderName, renderReference, scopeOf } from "./references.js";
import { subjectOf } from "./routing.js";
import { formOf } from "./schema.js";
import { type EntryTemplate, entryRendering, keychainReads, templatesOf, workloadKeysIn } from "./templates.js";

export const MAX_REFERENCES = 256;
export const MAX_SOURCES = 32;

export interface DeclaredEntry {
  readonly entry: ConfiguredEntry;
  readonly origin: Origin;
  /** A playbook, a peer or a workload value picked it. A stored credential is then bound by the entries that name it. */
  readonly isPicked?: boolean;
}

/** The playbook's entry, else the configuration's, else a stored credential. Whether that exists shows on reading. */
export function find(
  name: string,
  playbook: EntryMap | undefined,
  configured: EntryMap,
  skip?: ConfiguredEntry,
): DeclaredEntry {
  const declared = playbook?.get(name);
  if (declared && declared !== skip) return { entry: declared, origin: "playbook" };
  const entry = configured.get(name);
  return entry && entry !== skip ? { entry, origin: "configuration" } : { entry: { name }, origin: "stored" };
}

/** Turns one entry and its sources into a compiled entry for one workload. It makes no call. */
export class Compiler {
  /** The workload's keys that the entry depends on. Undefined stands for all of them. */
  readonly keysRead = new Set<string | undefined>();
  readonly #rendering = entryRendering();
  #sources = 0;

  constructor(
    private readonly context: OperatorPolicy,
    private readonly playbook: EntryMap | undefined,
    private readonly workload: Readonly<JsonObject>,
  ) {}

  compile(declared: DeclaredEntry, trail: readonly ConfiguredEntry[] = []): CompiledEntry {
    const { entry, origin } = declared;
    const names = [...trail, entry].map(({ name }) => name);
    checkName(entry.name);
    if (trail.includes(entry)) {
      const { message, hint } = cycleOf(names);
      throw new KeywardError("invalid_reference", message, hint);
    }
    if (this.#sources++ > MAX_SOURCES) {
      throw new KeywardError("too_large", `The entry is derived from more than ${MAX_SOURCES} others.`);
    }
    try {
      const draft = this.#draft(declared, [...trail, entry]);
      const compiled = { ...draft, entry, origin, names, workloadKeys: [...this.keysRead] };
      // With the spread first, V8 gives each result a hidden class of its own, which slows every resolve.
      return { summary: summarise(compiled), ...compiled };
    } catch (error) {
      throw error instanceof KeywardError ? error.at(`Entry \`${entry.name}\``) : error;
    }
  }

  #draft(
    declared: DeclaredEntry,
    trail: readonly ConfiguredEntry[],
  ): Omit<CompiledEntry, "entry" | "origin" | "names" | "workloadKeys" | "summary"> {
    const { entry, origin } = declared;
    const form = origin === "stored" ? "stored" : formOf(entry);
    if (origin === "playbook" && (form === "setting" || form === "gcp_adc")) {
      throw new KeywardError("forbidden", "Only the operator's configuration can reach keyward's own logins.");
    }
    // A peer's references are rendered already, and are never templates here.
    const templates = origin === "peer" ? [] : templatesOf(entry);
    const workload = this.#workloadFor(templates);
    // The operator's entries never see a playbook's, so a playbook cannot stand in for their sources.
    const playbook = origin === "playbook" ? this.playbook : undefined;
    const isConfigured = origin === "configuration";
    const choices: WorkloadChoice[] = [];
    const source = (name: string, skip?: ConfiguredEntry, keys: readonly string[] = []): CompiledEntry => {
      const isPicked = !isConfigured || (keys.length > 0 && !restrictsSecrets(entry));
      const compiled = this.compile({ ...find(name, playbook, this.context.configured, skip), isPicked }, trail);
      if (isConfigured && keys.length > 0) choices.push({ keys, source: compiled });
      choices.push(...compiled.choices);
      return compiled;
    };
    const named = (template: string | undefined): CompiledEntry | undefined =>
      template === undefined
        ? undefined
        : origin === "peer"
          ? source(template, entry)
          : source(renderName(template, workload, this.#rendering), entry, keysIn(template, workload));

    const base =
      form === "credential" && !(entry.ref ?? entry.credential)
        ? source(entry.name, entry)
        : named(baseOf(entry, form));
    const inputNames = new Set(templates.flatMap((template) => keychainReads(template.source)));
    const inputs = [...inputNames].filter((name) => name !== undefined).map((name) => source(name));
    const inheritedHome = [base, ...inputs].find((compiled) => compiled?.policy.homeIsNamed)?.policy.home;
    const binding = this.#bind(declared, form, workload, inheritedHome, trail);
    const login = binding.reading && named(entry.auth);
    const { reading } = binding;
    if (reading && isConfigured) choices.push(...choicesOf(reading));
    return { ...binding, form, scope: scopeOf(workload), base, inputs, login, choices };
  }

  #bind(
    { entry, origin, isPicked = false }: DeclaredEntry,
    form: CompiledEntry["form"],
    workload: Readonly<JsonObject>,
    inheritedHome: string | undefined,
    trail: readonly ConfiguredEntry[],
  ): Binding {
    for (const place of entry.allowed_regions ?? []) {
      const problem = this.context.geography.problemWith(place);
      if (problem) throw new KeywardError("invalid_reference", problem.message, problem.hint);
    }
    const inherits = inheritsThrough(trail.filter((each) => this.context.configured.get(each.name) === each));
    if (form === "stored") return bindStored(entry.name, { boundByEntries: isPicked, inherits }, this.context);
    const readsKey = form === "google_id_token" && entry.service_account_secret !== undefined;
    if (form !== "provider" && !readsKey) {
      const clauses = origin === "configuration" ? inheritedByComputed(entry.name, inherits, this.context) : [];
      return bindLocally(entry, clauses, inheritedHome, this.context);
    }

    const backend = this.context.backends.get(entry.provider ?? "gcp");
    const render = (source: string): Omit<KeyedReference, "key"> =>
      origin === "peer"
        ? { reference: source }
        : {
            reference: renderReference(source, workload, backend.type, this.#rendering),
            chosenBy: keysIn(source, workload),
          };
    const single = readsKey ? entry.service_account_secret : entry.ref;
    const fields = Object.entries(entry.map ?? {});
    if (fields.length > MAX_REFERENCES) {
      throw new KeywardError("too_large", `Its \`map\` has more than ${MAX_REFERENCES} keys.`);
    }
    const references: KeyedReference[] = entry.map
      ? fields.map(([key, source]) => ({ key, ...render(String(source)) }))
      : [{ key: undefined, ...(single === undefined ? { reference: entry.name } : render(single)) }];
    // A configured entry with no policy must not be a way to choose a secret that another entry restricts.
    const isOpen = !restrictsSecrets(entry) && references.some(({ chosenBy = [] }) => chosenBy.length > 0);
    const boundByEntries = origin !== "configuration" || isOpen;
    return bindToProvider({ entry, backend, references, boundByEntries, inherits }, this.context);
  }

  /** Only the part of the workload that the templates read, since a compiled entry outlives its request. */
  #workloadFor(templates: readonly EntryTemplate[]): Readonly<JsonObject> {
    const keys = templates.flatMap((template) => {
      const misuse = keychainMisuse(template);
      if (misuse)
        throw new KeywardError("invalid_reference", `\`${formatPath(template.path)}\`: ${misuse.message}`, misuse.hint);
      return workloadKeysIn(template.source);
    });
    for (const key of keys) this.keysRead.add(key);
    return pick(this.workload, keys);
  }
}

function baseOf(entry: ConfiguredEntry, form: CompiledEntry["form"]): string | undefined {
  if (form === "google_id_token") return entry.service_account_credential;
  return form === "credential" || form === "bearer" ? (entry.ref ?? entry.credential) : undefined;
}

/** The keys of the workload that a template reads. */
function keysIn(source: string, workload: Readonly<JsonObject>): string[] {
  return Object.keys(pick(workload, workloadKeysIn(source)));
}

/** An undefined key stands for all of them. */
export function pick(workload: Readonly<JsonObject>, keys: Iterable<string | undefined>): Readonly<JsonObject> {
  const picked: JsonObject = {};
  for (const key of keys) {
    if (key === undefined) return workload;
    const value = own(workload, key);
    if (value !== undefined) setOwn(picked, key, value);
  }
  return picked;
}

/** The secrets that workload values picked. Several fields of one secret are one choice. */
function choicesOf({ backend, parts }: RoutedReferences): Iterable<WorkloadChoice> {
  const chosen = parts.filter(({ chosenBy }) => chosenBy.length > 0);
  const choices = chosen.map(({ chosenBy, location }) => ({ keys: chosenBy, subject: subjectOf(backend, location) }));
  return new Map(choices.map((choice) => [JSON.stringify(choice), choice])).values();
}
