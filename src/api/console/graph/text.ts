/** Letters of these scripts, and emoji, are about as wide as two Latin ones. */
const WIDE =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Extended_Pictographic}\u3000-\u30ff\uff01-\uff60]/u;
const BROAD = /[A-Zmw@%]/;

const segmenter = new Intl.Segmenter();

/**
 * Breaks text into lines of at most `width` average letters, after a separator where there is one.
 * Text that needs more than `most` lines loses its middle, since similar names tend to differ at an end.
 */
export function wrapped(text: string, width: number, most: number): string[] {
  let rest = [...segmenter.segment(text)].map(({ segment }) => segment);
  const lines: string[] = [];
  while (rest.length > fitting(rest, width) && lines.length < most - 1) {
    const end = fitting(rest, width);
    const afterSeparator = rest.slice(0, end).findLastIndex((letter) => /[\s_./-]/.test(letter)) + 1;
    const cut = afterSeparator > end / 2 ? afterSeparator : end;
    lines.push(rest.slice(0, cut).join(""));
    rest = rest.slice(cut);
  }
  if (rest.length <= fitting(rest, width)) return [...lines, rest.join("")];
  const head = lines.length === 0 ? fitting(rest, (width - 1.5) / 2) : 0;
  const tail = fitting(rest.toReversed(), lines.length === 0 ? (width - 1.5) / 2 : width - 1.5);
  return [...lines, `${rest.slice(0, head).join("")}…${rest.slice(-tail).join("")}`];
}

/** How many of the letters fit, which is at least one. */
function fitting(letters: readonly string[], width: number): number {
  let used = 0;
  const over = letters.findIndex(
    (letter) => (used += WIDE.test(letter) ? 1.85 : BROAD.test(letter) ? 1.35 : 1) > width,
  );
  return over === -1 ? letters.length : Math.max(1, over);
}
