/** Why text is not JSON, to follow its name in a sentence, and the remedy. It quotes none of the text. */
export function describeJsonError(text: string): [cause: string, hint: string] {
  const offset = errorOffset(text);
  const before = text.slice(0, offset);
  return [`is not valid JSON at ${placeAfter(before)}`, hintFor(before.trimEnd().at(-1), text[offset])];
}

/** Where an object in valid JSON repeats a key, whose earlier value a parser would drop. */
export function placeOfRepeatedKey(text: string): string | undefined {
  const open: Set<string>[] = [];
  for (const { 0: token, 1: quoted, 2: colon, index } of text.matchAll(/("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]/g)) {
    if (token === "{") open.push(new Set());
    else if (token === "}") open.pop();
    if (quoted === undefined || colon === undefined) continue;
    const key = JSON.parse(quoted) as string;
    if (open.at(-1)?.has(key)) return placeAfter(text.slice(0, index));
    open.at(-1)?.add(key);
  }
  return undefined;
}

function placeAfter(before: string): string {
  const lines = before.split(/\r\n?|\n/);
  return `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
}

function hintFor(previous: string | undefined, found: string | undefined): string {
  if (found === undefined) return "It ends too early. Close every quote and bracket.";
  if (previous === "," && "}]".includes(found)) return "Remove the comma before the closing bracket.";
  if ("/#".includes(found)) return "Remove the comment, as JSON has none.";
  return "Put keys and text in straight double quotes, with a comma between items, and write true, false and null in lower case.";
}

/** The length of the longest prefix that could still become JSON. The parser gives no position for some errors. */
function errorOffset(text: string): number {
  let [good, bad] = [0, text.length + 1];
  while (bad - good > 1) {
    const middle = Math.floor((good + bad) / 2);
    if (couldContinue(text.slice(0, middle))) good = middle;
    else bad = middle;
  }
  return good;
}

function couldContinue(prefix: string): boolean {
  try {
    JSON.parse(prefix);
    return true;
  } catch (error) {
    const { message } = error as SyntaxError;
    const position = / JSON at position (\d+)(?: \(.*\))?$/.exec(message)?.[1];
    return message === "Unexpected end of JSON input" || Number(position) >= prefix.length;
  }
}
