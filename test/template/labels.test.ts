import fc from "fast-check";
import { expect, test } from "vitest";
import type { Json } from "../../src/core/json.js";
import { mapTexts } from "../../src/core/mask/masker.js";
import { render } from "../../src/template/index.js";
import { Labels } from "../../src/template/labels/labels.js";

/** Renders with `a` and `b` as secrets, and puts « » around each labelled part, or ‹ › if it may be shown. */
function labelled(source: string, a = "tok_en", b = 'p"w d'): Json {
  const labels = new Labels<string>();
  labels.markAll(a, [{ start: 0, end: 0, sources: ["a"] }]);
  labels.markAll(b, [{ start: 0, end: 0, sources: ["b"] }]);
  return mapTexts(render(source, { a, b }, { labels }), (text, leaf) =>
    labels.spansOf(leaf).reduceRight((marked, { start, end, shown }) => {
      const [open, close] = shown ? "‹›" : "«»";
      return marked.slice(0, start) + open + marked.slice(start, end) + close + marked.slice(end);
    }, text),
  );
}

test.each<[string, Json]>([
  ["{{ a | upper }}", "«TOK_EN»"],
  ["{{ (a | upper) ~ ':' ~ (b | reverse) }}", '«TOK_EN»:«d w"p»'],
  ["{{ ('is ' ~ a ~ '!') | upper }}", "IS «TOK_EN»!"],
  ["{{ ('is ' ~ a) | b64encode }}", "«aXMgdG9rX2Vu»"],
  ["{{ ('😀 ' ~ a)[1:5] }}", " «tok»"],
  ["{{ ('😀' ~ a)[-1] }}", "«n»"],
  ["{{ ('x ' ~ a ~ ' y').split() }}", ["x", "«tok_en»", "y"]],
  ["{{ (' x ' ~ a) | trim | indent(2, true) }}", "  x «tok_en»"],
  ["{{ ('x ' ~ a) | replace('x', 'y') }}", "y «tok_en»"],
  ["{{ ('x ' ~ a) | replace('_', '-') }}", "«x tok-en»"],
  ["{{ ('x ' ~ a) | replace(a, 'hidden') }}", "x hidden"],
  ["{{ ('some words ' ~ a) | truncate(8, leeway=0) }}", "some..."],
  ["{{ '%s:%8s %.3s' % ('me', a, a) }}", "me:  «tok_en» «tok»"],
  ["{{ '{user}'.format(user='me', password=a) }}", "me"],
  ["{{ {'q': 'x', 'key': b} | urlencode }}", "q=x&key=«p%22w+d»"],
  ["{{ ('<' ~ b) | escape }}", "&lt;«p&#34;w d»"],
  ["{{ {'n': 'a\"', 'k': '\"' ~ b ~ '!'} | tojson }}", '{"n":"a\\"","k":"\\"«p\\"w d»!"}'],
  ["{{ {'n': 'x', 'k': '\"' ~ b ~ '!'} | tojson | fromjson }}", { n: "x", k: '"«p"w d»!' }],
  ['{"k": "is {{ a }}", "n": "x"}', { k: "is «tok_en»", n: "x" }],
  ["{{ [a, 'orders', 'payments'] | sort }}", ["orders", "payments", "«tok_en»"]],
  ["{{ [a, 'x'] | map('upper') | join(' ') }}", "«TOK_EN» X"],
  ["{{ [a, b] | join(' ') }}", '«tok_en» «p"w d»'],
  ["{{ a.split('_') | join(' ') }}", "«tok»« »«en»"],
  ["{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(a) }}", "<«tok_en»>"],
  ["{% set l = [] %}{% do l.append(l) %}{{ a | length }} {{ l == [] }}", "6 False"],
  ["{% if a.startswith('t') %}yes{% endif %}", "yes"],
])("%s", (source, expected) => {
  expect(labelled(source)).toEqual(expected);
});

test("the keys and connection facts of a JSON secret are labelled, and may be shown", () => {
  expect(labelled("{{ a | fromjson }}", '{"user": "me", "password": "pw", "pin": 123456}')).toEqual({
    "‹user›": "‹me›",
    "‹password›": "«pw»",
    "‹pin›": "«123456»",
  });
});

test("no chain of filters shows a letter of a secret outside a label", () => {
  const filters = `upper|lower|title|trim|reverse|tojson|escape|string|first|last|center(30)|indent(1, true)|truncate(9)
    |replace('x', 'y')|replace('q', 'qq')|list|join('-')|sort|unique|split('z')|batch(2)|map('string')|format|urlencode
    |default('x')|slice(2)|max|fromjson|lines`.split(/\s*\|/);
  const chains = fc.array(fc.constantFrom(...filters), { minLength: 1, maxLength: 4 });
  const property = fc.property(fc.constantFrom("a", "('x ' ~ a ~ ' x')", "[a, 'x']"), chains, (subject, chain) => {
    let shown: string;
    try {
      shown = JSON.stringify(labelled(`{{ ${subject} | ${chain.join(" | ")} }}`, "qj zk\njq"));
    } catch {
      return;
    }
    expect(shown.replace(/«[^»]*»/g, "")).not.toMatch(/[qjzk]/i);
  });
  fc.assert(property, { seed: 3, numRuns: 3000 });
});
