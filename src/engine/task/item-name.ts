import { type Json, isObject, stringifyJson } from "../../core/json.js";
import { printable } from "../../core/text.js";
import type { LoopItem } from "../machine/protocol.js";
import { DataLabels } from "./data-labels.js";
import type { Execution } from "./execution.js";
import { itemOf } from "./scope.js";

const LONGEST_NAME = 60;
const NAMING_KEYS = ["name", "id", "key", "slug"];

/** What errors and logs call a loop's item: its value or its name, masked, on one short line. */
export async function nameOfItem(execution: Execution, item: LoopItem): Promise<string> {
  const value = namingPart(await itemOf(execution, item), item.iterator);
  const labels = new DataLabels(execution.secrets);
  labels.labelData(() => value, (await execution.values.get(item.items.ref)).labels ?? []);
  const masked = execution.secrets.mask(labels.mask(value));
  const text = typeof masked === "string" && masked !== "" ? masked : stringifyJson(masked);
  const short = text.length > LONGEST_NAME ? `${text.slice(0, LONGEST_NAME - 1).replace(/\p{Cs}$/u, "")}…` : text;
  return printable(short.replace(/\s+/g, " ").replaceAll("`", "'"));
}

function namingPart(value: Json, iterator: string): Json {
  if (!isObject(value)) return value;
  const named = [iterator, ...NAMING_KEYS, `${iterator}_id`].map((key) => value[key]);
  return named.find((part) => ["string", "number", "bigint"].includes(typeof part)) ?? value;
}
