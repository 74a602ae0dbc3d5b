import { KeywardError } from "../../core/errors.js";
import { type JsonObject, mapValues, own, stringifyJson } from "../../core/json.js";
import { nearest } from "../../core/suggest.js";
import { MAX_DIGITS } from "../../template/numbers.js";
import { isNumber } from "../../template/values.js";
import type { Playbook } from "../playbook/model.js";

/** Each search passes over all of the workload's keys. */
const MOST_CHECKED = 100;

const BOOLEAN_TEXT = /^(true|yes|on|1|false|no|off|0|none|null|)$/i;
const TRUE_TEXT = /^(true|yes|on|1)$/i;
const NUMBER_TEXT = /^([+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|)$/i;

/** Refuses text that cannot stand for the boolean or number that its default is. `N` would test as true. */
function checkTypes({ path, workload }: Playbook, payload: JsonObject): void {
  for (const [key, usual] of Object.entries(workload)) {
    const given = own(payload, key);
    const isBoolean = typeof usual === "boolean";
    if (typeof given !== "string" || !(isBoolean || isNumber(usual))) continue;
    if (given.length <= MAX_DIGITS && (isBoolean ? BOOLEAN_TEXT : NUMBER_TEXT).test(given.trim())) continue;
    const message = `The input \`${key}\` of \`${path}\` must be a ${isBoolean ? "boolean" : "number"}, as its default is.`;
    throw new KeywardError("invalid_request", message, "Correct the value. To take any text, quote the default.");
  }
}

/** Turns text into the boolean that its default is. Code would take the text `false` for true. */
export function withBooleans({ workload }: Playbook, payload: JsonObject, pinned: JsonObject = {}): JsonObject {
  return mapValues(payload, (given, key) => {
    const isFlag = typeof own(workload, key) === "boolean" && !Object.hasOwn(pinned, key);
    return isFlag && typeof given === "string" && BOOLEAN_TEXT.test(given.trim())
      ? TRUE_TEXT.test(given.trim())
      : given;
  });
}

/** Refuses a value of the wrong type, and a key that the playbook never mentions, if it resembles one of the workload's that was not given. */
export function checkPayloadKeys(playbook: Playbook, payload: JsonObject, pinned: JsonObject = {}): void {
  checkTypes(playbook, payload);
  const notGiven = Object.keys(playbook.workload).filter((key) => !Object.hasOwn(payload, key));
  const undeclared = Object.keys(payload).filter(
    (key) => !Object.hasOwn(playbook.workload, key) && !Object.hasOwn(pinned, key),
  );
  let words: ReadonlySet<string> | undefined;
  for (const key of undeclared.slice(0, MOST_CHECKED)) {
    const meant =
      key.length > 2 ? nearest(key, notGiven) : notGiven.find((known) => known.toLowerCase() === key.toLowerCase());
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
