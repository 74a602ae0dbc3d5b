import { isDeepStrictEqual } from "node:util";
import { LRUCache } from "lru-cache";
import type { Caller } from "../../core/caller.js";
import type { KeywardError } from "../../core/errors.js";
import { type GlobMatcher, type Subject, compileGlob, compileSubjectGlob, refOf } from "../../core/glob.js";
import { type JsonObject, own } from "../../core/json.js";
import { type Origin, type CompiledEntry, sourcesOf } from "../entries/compiled-entry.js";
import { AccessRefusal } from "./refusal.js";

const MAX_GLOBS = 10_000;

// Compiled globs, by their text.
const nameGlobs = new LRUCache<string, GlobMatcher>({ max: MAX_GLOBS, memoMethod: (glob) => compileGlob(glob) });
const subjectGlobs = new LRUCache<string, (subject: Subject) => boolean>({
  max: MAX_GLOBS,
  memoMethod: (glob) => compileSubjectGlob(glob),
});

export function grantsName(allow: readonly string[], name: string): boolean {
  return allow.some((glob) => glob === "**" || (!glob.includes(":") && nameGlobs.memo(glob)(name)));
}

export function grantsSubject(allow: readonly string[], subject: Subject): boolean {
  return allow.some((glob) => glob === "**" || (glob.includes(":") && subjectGlobs.memo(glob)(subject)));
}

/** The name or reference that the grants do not cover. What the operator declared goes by name, the rest by reference. */
export function ungranted(
  allow: readonly string[],
  origin: Origin,
  name: string,
  subjects: readonly Subject[],
): string | undefined {
  if (origin === "configuration" || origin === "stored") {
    const byReference = origin === "stored" && subjects.every((subject) => grantsSubject(allow, subject));
    return byReference || grantsName(allow, name) ? undefined : name;
  }
  const missing = subjects.find((subject) => !grantsSubject(allow, subject));
  return missing && refOf(missing);
}

/** `pins` are the workload values that the operator fixed for this request. The caller chose the others. */
export function checkGrants(
  caller: Caller,
  compiled: CompiledEntry,
  pins: Readonly<JsonObject> = caller.workload,
): void {
  checkDeclared(caller, compiled);
  for (const choice of compiled.choices) {
    const key = choice.keys.find((each) => !Object.hasOwn(pins, each));
    if (key === undefined) continue;
    const missing =
      "subject" in choice
        ? ungranted(caller.allow, "playbook", "", [choice.subject])
        : ungranted(caller.allow, choice.source.origin, choice.source.entry.name, choice.source.subjects);
    if (missing === undefined) continue;
    throw new AccessRefusal(
      { cause: "not_granted", client: caller.name },
      "forbidden",
      `The client \`${caller.name}\` is not granted \`${missing}\`, which it chose with \`workload.${key}\`.`,
      `Ask the operator to pin \`${key}\` under the client's \`workload\`, or to add a glob that matches it to \`allow\`.`,
    );
  }
}

/** The grant of a configured entry covers what the operator built it from. Any other source needs its own. */
function checkDeclared(caller: Caller, compiled: CompiledEntry): void {
  const missing = ungranted(caller.allow, compiled.origin, compiled.entry.name, compiled.subjects);
  if (missing !== undefined) throw notGranted(caller, missing);
  if (compiled.origin !== "configuration") for (const source of sourcesOf(compiled)) checkDeclared(caller, source);
}

/**
 * For a caller that names another client's execution. An entry that is made from that workload has no reference to
 * grant, so the caller needs a grant of its name.
 */
export function checkGuestGrants(guest: Caller, starter: Caller, compiled: CompiledEntry): void {
  checkGrants(guest, compiled, { ...starter.workload, ...guest.workload });
  const { name } = compiled.entry;
  const readsWorkload = (part: CompiledEntry): boolean =>
    part.origin === "playbook" && part.form !== "provider" && (!part.base || sourcesOf(part).some(readsWorkload));
  if (readsWorkload(compiled) && !grantsName(guest.allow, name)) throw notGranted(guest, name);
}

export function notGranted(caller: Caller, what: string): KeywardError {
  return new AccessRefusal(
    { cause: "not_granted", client: caller.name },
    "forbidden",
    `The client \`${caller.name}\` is not granted \`${what}\`.`,
    "Ask the operator to add a glob that matches it to the client's `allow`.",
  );
}

/** The workload with the caller's pinned values filled in. */
export function pinWorkload(caller: Caller, workload: Readonly<JsonObject>): Readonly<JsonObject> {
  let isPinned = false;
  for (const key in caller.workload) {
    isPinned = true;
    const pinned = caller.workload[key];
    const asked = own(workload, key);
    if (asked !== undefined && asked !== pinned && !isDeepStrictEqual(asked, pinned)) {
      throw new AccessRefusal(
        { cause: "pinned", client: caller.name },
        "forbidden",
        `The client \`${caller.name}\` is pinned to another value of \`workload.${key}\`.`,
        "Leave the key out, and its pinned value is used.",
      );
    }
  }
  return isPinned ? { ...workload, ...caller.workload } : workload;
}
