import { KeywardError } from "../../../core/errors.js";
import { type Json, type JsonObject, isObject, own } from "../../../core/json.js";
import { type Spans, covering, sliced } from "../../../template/labels/spans.js";
import type { Tool } from "../../tools/tool.js";
import { type DataLabels, leavesOf } from "../data-labels.js";
import type { LabelSource } from "../secret-set.js";

const LANGUAGES = {
  shell: {
    special: /[^\w@%+=:,./\u0080-\uffff-]/g,
    name: "a shell",
    hint: 'Pass it under `env`, and write "$NAME" in the command.',
  },
  sql: {
    special: /['"`\\;$()\s\0]|--|\/\*|\*\//g,
    name: "SQL",
    hint: "Pass it under `params`, and write $1 in the statement.",
  },
} as const;

/** A task's fields before and after rendering. */
export interface LabelledFields {
  readonly written: JsonObject;
  readonly rendered: JsonObject;
  readonly labels: DataLabels;
}

type LabelledText = readonly [text: string, spans: Spans<LabelSource>];

/** Refuses a program in which a character that is special in its language came from a secret. */
export function guardPrograms({ programs = {} }: Pick<Tool, "programs">, fields: LabelledFields): void {
  for (const [key, language] of Object.entries(programs)) {
    if (language === "code") continue;
    const { special, name, hint } = LANGUAGES[language];
    const hasSpecial = ([text, spans]: LabelledText): boolean =>
      [...text.matchAll(special)].some(({ 0: match, index }) => sliced(spans, index, index + match.length).length > 0);
    const texts = labelledIn(fields, key).map((text) => (key.endsWith("_b64") ? decoded(text, fields.labels) : text));
    if (!texts.some(hasSpecial)) continue;
    const message = `A secret in \`${key}\` holds a character that is special in ${name}, so nothing was run.`;
    throw new KeywardError("invalid_value", message, hint);
  }
}

/** Refuses a secret in a field that others can read. */
export function guardPublished({ published = [] }: Pick<Tool, "published">, fields: LabelledFields): void {
  const exposed = published.find((key) =>
    labelledIn(fields, key).some(([, spans]) => spans.some(({ shown }) => !shown)),
  );
  if (exposed === undefined) return;
  const message = `\`${exposed}\` holds a secret and would be written where others can read it, so nothing was run.`;
  const hint = "Pass a secret under `auth` or `env`. If it is there by chance, as a weak password may be, change it.";
  throw new KeywardError("invalid_value", message, hint);
}

/** A text that the author wrote out in that field is theirs, even if a secret equals it. */
function labelledIn({ written, rendered, labels }: LabelledFields, key: string): LabelledText[] {
  const labelled = [...labels.leavesIn(fieldAt(rendered, key))];
  const literals = new Set(labelled.length > 0 ? leavesOf(fieldAt(written, key) ?? null) : []);
  return labelled.filter(([leaf]) => !literals.has(leaf)).map(([leaf, spans]) => [String(leaf), spans]);
}

/** If a template encoded the program, its text has labels already. Otherwise all of a secret's decoding is secret. */
function decoded([encoded, spans]: LabelledText, labels: DataLabels): LabelledText {
  const text = Buffer.from(encoded, "base64").toString();
  labels.search(text);
  const found = labels.spansOf(text);
  return [text, found.length > 0 ? found : [covering(spans, text.length)]];
}

/** A key with dots is a path, such as `source.query`. A `*` in it stands for each item of a list. */
export function fieldAt(fields: JsonObject, key: string): Json | undefined {
  return valueAt(fields, key.split("."));
}

function valueAt(value: Json | undefined, [name, ...rest]: readonly string[]): Json | undefined {
  if (name === undefined) return value;
  if (name === "*" && Array.isArray(value)) return value.map((item) => valueAt(item, rest) ?? null);
  return isObject(value) ? valueAt(own(value, name), rest) : undefined;
}
