const MAX_NAME_LENGTH = 100;
const MAX_LISTED = 20;
/** Enough for a thousand names of ten letters. Those beyond it are not suggested. */
const MAX_COMPARED_LETTERS = 100_000;

/** The known name that `word` is most likely a misspelling of. */
export function nearest(word: string, known: Iterable<string>): string | undefined {
  if (word.length > MAX_NAME_LENGTH) return undefined;
  let best: string | undefined;
  let bestDistance = Math.max(1, Math.floor(word.length / 3)) + 1;
  let compared = 0;
  for (const name of known) {
    if (Math.abs(name.length - word.length) >= bestDistance) continue;
    compared += word.length * name.length;
    if (compared > MAX_COMPARED_LETTERS) break;
    const distance = editDistance(word.toLowerCase(), name.toLowerCase(), bestDistance);
    if (distance < bestDistance) [best, bestDistance] = [name, distance];
  }
  return best;
}

/**
 * Whether `word` is near enough to `name` to be refused: each of its parts has one slip at most, or lacks two letters.
 * `updated_at` is not a slip for `created_at`, nor `line2` for `line1`, nor `pos_x` for `pos_y`.
 */
export function isSlip(word: string, name: string): boolean {
  const partsOf = (text: string): string[] => text.split(/[_-]|(?<=[a-z])(?=[A-Z])/).map((part) => part.toLowerCase());
  const [written, known] = [partsOf(word), partsOf(name)];
  if (written.length !== known.length) return isClose(written.join(""), known.join(""));
  return written.every((part, index) => isClose(part, known[index] ?? ""));
}

function isClose(a: string, b: string): boolean {
  if (a === b) return true;
  if (a.length + b.length <= 2 || a.replace(/\d/g, "") === b.replace(/\d/g, "")) return false;
  const isAbbreviation = Math.abs(a.length - b.length) === 2 && a[0] === b[0];
  return editDistance(a, b, 3) === (isAbbreviation ? 2 : 1);
}

export function didYouMean(word: string, known: Iterable<string>): string | undefined {
  const name = nearest(word, known);
  return name === undefined ? undefined : `Did you mean \`${name}\`?`;
}

/** A bounded list for a hint, since the hint may be repeated for each of the names. */
export function listed(names: Iterable<string>): string {
  const first: string[] = [];
  for (const name of names) {
    if (first.length === MAX_LISTED) return `${first.join(", ")} and more`;
    first.push(name.slice(0, MAX_NAME_LENGTH));
  }
  return first.join(", ");
}

/** Insertions, deletions, replacements and swaps of neighbours. A distance of `enough` or more need not be exact. */
function editDistance(whole: string, other: string, enough: number): number {
  let shared = 0;
  while (shared < whole.length && whole[shared] === other[shared]) shared++;
  const [a, b] = [whole.slice(shared), other.slice(shared)];
  if (a === "" || b === "") return a.length + b.length;
  if (enough === 1) return enough;
  const width = b.length + 1;
  const table = new Uint8Array((a.length + 1) * width);
  const at = (i: number, j: number): number => (i === 0 || j === 0 ? i + j : (table[i * width + j] ?? 0));
  for (let i = 1; i <= a.length; i++) {
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      table[i * width + j] = Math.min(
        at(i - 1, j) + 1,
        at(i, j - 1) + 1,
        at(i - 1, j - 1) + (a[i - 1] === b[j - 1] ? 0 : 1),
        swapped ? at(i - 2, j - 2) + 1 : Infinity,
      );
    }
  }
  return at(a.length, b.length);
}
