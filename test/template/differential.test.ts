import fc from "fast-check";
import { Environment } from "minijinja-js";
import { expect, test } from "vitest";
import { renderText } from "../../src/template/index.js";

const scope = {
  n: 7,
  word: "Hello big World",
  numbers: [3, 1, 2, 3],
  words: ["pear", "Fig", "apple"],
  rows: [
    { id: 2, tag: "b" },
    { id: 1, tag: "a" },
    { id: 3, tag: "b" },
  ],
  map: { a: 1, b: 2 },
};

const minijinja = new Environment();
minijinja.undefinedBehavior = "chainable";
minijinja.keepTrailingNewline = true;
minijinja.enablePyCompat();

/**
 * Each `<kind>` is filled from the rule of that name. The grammar is typed, so that it stays clear of the
 * differences that docs/templates.md states, such as how booleans and lists are printed.
 * The text `0` is never tested, since it is false here. Text is ASCII, because minijinja counts bytes in a slice from the end. No slice reaches back past the start, where
 * minijinja wraps round and Jinja2 stops. `with` gives a `filter` or `set` block the scope that it has in Jinja2 only.
 */
const grammar: Record<string, { leaves: string[]; branches: string[] }> = {
  count: { leaves: ["1", "2", "3"], branches: [] },
  index: { leaves: ["0", "1", "2", "-1", "9"], branches: [] },
  int: {
    leaves: [
      "0",
      "1",
      "12",
      "-3",
      "n",
      "map.a",
      "map['b']",
      "numbers[-1]",
      "rows[0].id",
      "'42' | int",
      "missing | default(4)",
    ],
    branches: [
      "<int> + <int>",
      "<int> - <int> * <int>",
      "(<int>) // <count>",
      "(<int>) % <count>",
      "(<count> ** <count>)",
      "(<int>) | abs",
      "<ints> | length",
      "<ints> | sum",
      "(<text>) | length",
      "(<ints> + [1]) | max",
      "(<ints> + [1]) | list | first",
      "(<int> if <bool> else <int>)",
      "(<int> or <int>)",
      "(<int> and <int>)",
    ],
  },
  text: {
    leaves: ["word", "''", "'a,b'", '" pad "', "'it\\'s'", "words[1]", "missing.deep | default('d')"],
    branches: [
      "<text> ~ <text>",
      "(<text>) ~ (<int>)",
      "(<text>) + (<text>)",
      "('x' ~ <text>) * <count>",
      "(<text>) | upper",
      "(<text>) | lower",
      "(<text>) | capitalize",
      "(<text>) | trim",
      "(<text>) | reverse",
      "(<text>) | replace('l', <text>)",
      "(<text>)[<index>:]",
      "(<text>)[:<index>]",
      "('ab' ~ <text>)[-2:]",
      "(<text> ~ 'ab')[:-2]",
      "(<text>).strip()",
      "(<text>).upper()",
      "(<int>) | string",
      "<ints> | join(<text>)",
      "<texts> | join('/')",
      "(<text> if <bool> else <text>)",
    ],
  },
  bool: {
    leaves: ["true", "false", "missing is defined", "n is number", "map is mapping", "'a' in map", "word is string"],
    branches: [
      "<int> < <int>",
      "<int> >= <int>",
      "<int> == <int>",
      "<text> != <text>",
      "<text> < <text>",
      "not <bool>",
      "<bool> and <bool>",
      "<bool> or <bool>",
      "<int> in <ints>",
      "<text> not in <texts>",
      "'l' in <text>",
      "(<int>) is odd",
      "(<int>) is not even",
      "(<int>) is divisibleby(<count>)",
      "(<text>).startswith(<text>)",
      "(<text>).endswith('d')",
      "not <ints>",
    ],
  },
  ints: {
    leaves: [
      "numbers",
      "[]",
      "range(4) | list",
      "range(1, 8, 3) | list",
      "map.values() | list",
      "rows | map(attribute='id') | list",
    ],
    branches: [
      "[<int>, <int>]",
      "(<ints> + <ints>) | list",
      "<ints> | sort",
      "<ints> | sort(reverse=true)",
      "<ints> | reverse | list",
      "<ints> | unique | list",
      "<ints> | select('odd') | list",
      "<ints> | reject('gt', <int>) | list",
      "(<ints>)[<index>:<index>] | list",
      "(<ints>)[::<count>] | list",
      "<ints> | batch(<count>) | map('sum') | list",
      "<ints> | slice(<count>, 0) | map('length') | list",
      "<texts> | map('length') | list",
    ],
  },
  texts: {
    leaves: ["words", "map | list", "rows | selectattr('id', 'ge', 2) | map(attribute='tag') | list", "word.split()"],
    branches: [
      "[<text>, <text>]",
      "<texts> | sort",
      "<texts> | map('upper') | list",
      "(<text>) | split(',') | list",
      "<texts> | map('replace', '0', 'x') | select | list",
    ],
  },
  body: {
    leaves: ["text", " ", "\n  ", "{# note #}", "{{ missing }}", "{{ x }}", "{% raw %}{{ r }}{% endraw %}"],
    branches: [
      "<body><body><body>",
      "{{ <int> }}<body>",
      "<body>{{- <text> -}}<body>",
      "{% if <bool> %}<body>{% elif (<text>) | replace('0', 'x') -%}<body>{%- else %}<body>{% endif %}",
      "{% for x in <ints> %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.previtem }}<body>{% else %}<body>{% endfor %}",
      "{% for x in <texts> if <bool> -%}<body>{{ ',' if not loop.last }}{% endfor %}",
      "{% for k, v in map | dictsort %}{{ k }}={{ v }}<body>{% endfor %}",
      "{% for tag, group in rows | groupby('tag') %}{{ tag }}{{ group | length }}{% endfor %}",
      "{% set x = <int> %}<body>",
      "{% set x %}{% with %}<body>{% endwith %}{% endset %}<body>",
      "{% with x = <text> %}<body>{% endwith %}",
      "{% filter upper %}{% with %}<body>{% endwith %}{% endfilter %}",
      "{% set ns = namespace(t=0) %}{% for i in <ints> %}{% set ns.t = ns.t + i %}{% endfor %}{{ ns.t }}",
    ],
  },
};

function generated(kind: string, depth: number, next: (below: number) => number): string {
  const { leaves, branches } = grammar[kind]!;
  const choices = depth > 0 && branches.length > 0 && next(6) > 0 ? branches : leaves;
  return choices[next(choices.length)]!.replace(/<(\w+)>/g, (_, inner) => generated(inner, depth - 1, next));
}

test("generated templates print what minijinja prints", () => {
  const property = fc.property(fc.noShrink(fc.infiniteStream(fc.noBias(fc.nat()))), (random) => {
    const source = generated("body", 4, (below) => random.next().value % below);
    expect(renderText(source, scope), source).toBe(minijinja.renderStr(source, scope));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
