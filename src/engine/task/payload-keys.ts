import { KeywardError } from "../../core/errors.js";
import { type JsonObject, stringifyJson } from "../../core/json.js";
import { nearest } from "../../core/suggest.js";
import type { Playbook } from "../playbook/model.js";

/** Each search passes over all of the workload's keys. */
const MOST_CHECKED = 100;

/** Refuses a key that the playbook never mentions, if it resembles one of the workload's that was not given. */
export function checkPayloadKeys(playbook: Playbook, payload: JsonObject, pinned: JsonObject = {}): void {
  const notGiven = Object.keys(playbook.workload).filter((key) => !Object.hasOwn(payload, key));
  const undeclared = Object.keys(payload).filter(
    (key) => !Object.hasOwn(playbook.workload, key) && !Object.hasOwn(pinned, key),
  );
  let words: ReadonlySet<string> | undefined;
  for (const key of undeclared.slice(0, MOST_CHECKED)) {
    const meant = key.length > 2 ? nearest(key, notGiven) : undefined;
    if (meant === undefined) continue;
    words ??= new Set(
      stringifyJson(playbook)
        .replaceAll("\\n", " ")
        .match(/[\w-]+/g)
        ?.flatMap((word) => [word, ...word.split("-")]),
    );
    if (words.has(key)) continue;
    const hint = `Did you mean \`${meant}\`? If not, declare \`${key}\` under \`workload\`.`;
    throw new KeywardError("invalid_request", `The playbook \`${playbook.path}\` has no input \`${key}\`.`, hint);
  }
}
