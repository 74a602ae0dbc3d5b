import { type Json, isObject, plainNumber } from "../../../core/json.js";
import { MASK } from "../../../core/mask/masker.js";
import type { Release } from "../../../keychain/resolver-types.js";
import type { Redactor } from "./redactor.js";
import { type Renderings, STAND_IN } from "./stand-in.js";

type Mismatch = [text: string, standIn: string];

/** What a filter made of a secret, such as its upper case, is a secret too. It is where the two renderings differ. */
export function redactDerived({ real, harmless }: Renderings, concealment: Redactor, from: readonly Release[]): void {
  const conceal = (found: readonly Mismatch[]): void => {
    const pieces = found.flatMap(([text, standIn]) =>
      unexplained(concealment.mask(text), concealment.mask(standIn).replaceAll(STAND_IN, MASK)),
    );
    for (const piece of new Set(pieces)) concealment.addDerived(piece, from);
  };
  // Expressions come first, so that two in one text are each a secret, and the words between them are not.
  const plain = new Set(harmless.printed);
  conceal(mismatches(real.printed, harmless.printed).filter(([text]) => !plain.has(text)));
  conceal(mismatches([real.input, real.fields], [harmless.input, harmless.fields]));
}

function mismatches(real: Json, standIn: Json = null): Mismatch[] {
  if (!Array.isArray(real) && !isObject(real))
    return plainNumber(real) === plainNumber(standIn) ? [] : [[textOf(real), textOf(standIn)]];
  const others = partsOf(standIn);
  return partsOf(real).flatMap((part, index) => mismatches(part, others[index]));
}

/** Keys are among them, as one may be made of a secret too. */
function partsOf(value: Json): Json[] {
  if (Array.isArray(value)) return value;
  return isObject(value) ? Object.entries(value) : [];
}

function textOf(value: Json): string {
  return value === null || Array.isArray(value) || isObject(value) || typeof value === "boolean" ? "" : String(value);
}

/** The stretches of `text`, between its masks, that `expected` lacks. */
function unexplained(text: string, expected: string): string[] {
  let position = 0;
  return difference(text, expected)
    .split(MASK)
    .filter((piece) => {
      // They mostly come in order, so a long text is read once.
      const next = expected.indexOf(piece, position);
      position = Math.max(position, next);
      return next < 0 && !expected.includes(piece);
    });
}

function difference(text: string, other: string): string {
  let start = 0;
  while (start < text.length && text[start] === other[start]) start++;
  let tail = 0;
  while (start + tail < text.length && text.at(-1 - tail) === other.at(-1 - tail)) tail++;
  return text.slice(start, text.length - tail);
}
