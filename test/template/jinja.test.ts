import { describe, expect, test } from "vitest";
import { KeywardError } from "../../src/core/errors.js";
import {
  evaluate,
  holds,
  isTemplate,
  needsOf,
  needsOfCondition,
  needsOfExpression,
  render,
  renderText,
  renderValue,
} from "../../src/template/index.js";
import { missingKey } from "../../src/template/types.js";
import { errorOf } from "./support.js";

const users = [
  { name: "Ann", age: 31, team: "red" },
  { name: "bob", age: 25, team: "Blue", email: "b@example.com" },
  { name: "Cy", age: 40, team: "red" },
];
const scope = { n: 5, zip: "007", nothing: null, id: 9007199254740993n, users, page: { items: [1, 2], "a-b": 3 } };

describe("types", () => {
  test.each([
    ["007", "007"],
    ['{"a": 1}', '{"a": 1}'],
    ["{{ zip }}", "007"],
    [" {{ n }}\n", 5],
    ["{{ '' }}", ""],
    ["{{ missing }}", null],
    ["{{ page.items }}", [1, 2]],
    ["{{ page.items | tojson }}", "[1,2]"],
    ["{{ n }}{{ n }}", "55"],
    ["{{ true }}/{{ false }}/{{ nothing }}/{{ missing }}/{{ page.items }}", "True/False///[1,2]"],
    ['{"n": {{ n }}, "id": {{ id }}}', { n: 5, id: 9007199254740993n }],
    ["[{{ n }}] done", "[5] done"],
    ["{% if n %}7{% endif %}", "7"],
    ["{{ [missing, {'k': missing}] }}", [null, { k: null }]],
    ["line {{ n }}\r\n", "line 5\r\n"],
  ])("%j gives %o", (source, expected) => expect(render(source, scope)).toEqual(expected));

  test("code and text are never parsed", () => {
    expect(render("[{{ n }}]", scope, { keepText: true })).toBe("[5]");
    expect(renderText(" {{ page.items }}", scope)).toBe(" [1,2]");
  });

  test("a value is data, and is passed by reference", () => {
    expect(render("{{ x }}", { x: "{{ 1 + 1 }}" })).toBe("{{ 1 + 1 }}");
    expect(render("{{ users | default([]) }}", scope)).toBe(users);
  });

  test("a whole value is rendered, keys as text, and an error names the path", () => {
    expect(renderValue({ "k{{ n }}": ["{{ n }}", 1], "{{ n }}": null }, scope)).toEqual({ k5: [5, 1], 5: null });
    expect(errorOf(() => renderValue({ a: [0, "x\n{{ 1 / 0 }}"] }, scope)).message).toBe(
      "`a[1]`: Division by zero (line 2, column 6).",
    );
  });

  test("tags make a template", () =>
    expect(["{{", "{%", "{#", "{a}"].map(isTemplate)).toEqual([true, true, true, false]));
});

describe("expressions", () => {
  test.each([
    ["missing.a[0].b", undefined],
    ["[missing == none, missing == '', missing < 1, missing >= 1, nothing > 0]", [false, false, false, false, false]],
    ["[nothing is none, nothing is defined, missing is none, missing is not defined]", [true, true, false, true]],
    ["[nothing | default(1), '' | default(1), 0 | d(1), '' | default(1, true), missing | default]", [1, "", 0, 1, ""]],
    ["[1 == '1', 1 == true, 1 < n < 9, [] or 'x', n and 'y']", [false, false, true, "x", "y"]],
    [
      "[id + 1, id - 2, id * id // id, id % 10, -id // 2]",
      [9007199254740994n, 9007199254740991, 9007199254740993n, 3, -4503599627370497],
    ],
    [
      "[2 ** 64, 9007199254740991 + 2, '9007199254740993' | int == id, 0x1f, 1_000]",
      [2n ** 64n, 9007199254740993n, true, 31, 1000],
    ],
    ["[7 // -2, -7 % 3, 7 / 2, 7.5 // 2, 2 ** -1, -0]", [-4, 2, 3.5, 3, 0.5, 0]],
    [
      "[' 12.9 ' | int, none | int, 'x' | int(7), '' | float, '1e3' | float, 'ff' | int(base=16)]",
      [12, 0, 7, 0, 1000, 255],
    ],
    ["[2.5 | round, 2.675 | round(2), 1.21 | round(1, 'ceil'), 1250 | round(-2)]", [2, 2.67, 1.3, 1200]],
    ["['d'[:-2], 'd'[-2:], [1][0:-2]]", ["", "d", []]],
    ["['a😀b' | length, 'a😀b'[1], 'a😀b'[::-1], n | length]", [3, "😀", "b😀a", 0]],
    [
      "[page.items, page['a-b'], page.items.1, page.keys(), page.get('x', 1), missing.get('x', 2)]",
      [[1, 2], 3, 2, ["items", "a-b"], 1, 2],
    ],
    ["users | selectattr('age', '>', 30) | map(attribute='name') | join('+')", "Ann+Cy"],
    ["users | map(attribute='email') | select('defined') | list", ["b@example.com"]],
    ["users | sort(attribute='team,age', reverse=true) | map(attribute='name') | map('upper')", ["CY", "ANN", "BOB"]],
    ["(users | groupby('team'))[1].list | sum(attribute='age')", 71],
    ["[[none, 3, none, 1] | min, [none, 1, 3, none] | max, [none] | min]", [1, 3, null]],
    ["[(users | max(attribute='age')).name, [] | first is undefined]", ["Cy", true]],
    ["'%s has %05.1f%% of %-3d|%+d %x %.1e' % ('Ann', 7.25, 4, 2, 255, 1500)", "Ann has 007.2% of 4  |+2 ff 1.5e+03"],
    ["['%(a)s' % {'a': 1}, '%s-%s' | format(1, 2), '%d' % id]", ["1", "1-2", "9007199254740993"]],
    ["'{} {name:*^5} {:,.2f} {0:03d}'.format(7, 1234567.891, name='x')", "7 **x** 1,234,567.89 007"],
    [
      "[' a  b '.split(), 'a,b,c'.rsplit(',', 1), 'a  b' | split, '-5'.zfill(4), 'xxaxx'.lstrip('x')]",
      [["a", "b"], ["a,b", "c"], ["a", "", "b"], "-005", "axx"],
    ],
    [
      "['$&' | replace('$', '$&'), 'ab' | replace('', '-'), n | replace('5', '6'), '\\d\\u00e9']",
      ["$&&", "-a-b-", "6", "\\dé"],
    ],
    [
      "['é😀?' | b64encode, 'w6nwn5iAPw' | b64decode, {'q': 'a b&', 'n': 1} | urlencode]",
      ["w6nwn5iAPw==", "é😀?", "q=a+b%26&n=1"],
    ],
    [
      "[{'a': '<\\'>', 'b': missing} | tojson, missing | tojson, '[9007199254740993]' | fromjson]",
      [`{"a":"<'>","b":null}`, "null", [9007199254740993n]],
    ],
    ["['one two three' | truncate(9, leeway=0), 'a\\n\\nb' | indent(2), 'Off' | bool]", ["one...", "a\n\n  b", false]],
  ])("%s", (source, expected) => expect(evaluate(source, scope)).toEqual(expected));

  test.each(["page.constructor", "page['__proto__']", "users.length", "zip.length", "toString", "users | attr('map')"])(
    "%s does not reach JavaScript",
    (source) => expect(evaluate(source, scope)).toBeUndefined(),
  );

  test("`__proto__` is an ordinary key", () => {
    const source =
      "{% set ns = namespace() %}{% set ns.__proto__ = {'x': 1} %}{{ ns }} {{ ns.x }}{{ dict(__proto__=2) }}";
    expect(render(source, {})).toBe('{"__proto__":{"x":1}} {"__proto__":2}');
  });
});

describe("statements", () => {
  test.each([
    [
      "{% for u in users if u.age > 26 %}{{ loop.index }}/{{ loop.length }}{{ loop.cycle('a', 'b') }} {% endfor %}",
      "1/2a 2/2b ",
    ],
    ["{% for x in missing %}x{% else %}none{% endfor %}", "none"],
    ["{% for k, (a, b) in {'k': [1, 2]}.items() %}{{ k }}{{ a + b }}{% endfor %}", "k3"],
    [
      "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i == 3 %}{% break %}{% endif %}{{ i }}{% endfor %}",
      "02",
    ],
    [
      "{% set ns = namespace(t=0) %}{% set t = 0 %}{% for u in users %}{% set ns.t = ns.t + 1 %}{% set t = 9 %}{% endfor %}{{ ns.t }}{{ t }}",
      "30",
    ],
    [
      "{% set out = [] %}{% for u in users %}{% set _ = out.append(u.age) %}{% endfor %}{% do out.extend([1]) %}{{ out }}",
      "[31,25,40,1]",
    ],
    ["{% macro tag(x, end='!') %}<{{ x }}{{ end }}>{% endmacro %}{{ tag(1) }}{{ tag(end='?', x=2) }}", "<1!><2?>"],
    ["{% set x | upper %}a{{ n }}{% endset %}{% filter trim | title %} hi {{ x }} {% endfilter %}", "Hi A5"],
    ["a  {{- n -}}\n b {#- note -#} c {% raw %}{{ ${#x} {% endraw %}", "a5bc {{ ${#x} "],
    ["{{ {'a': {'b': '}}'}}.a.b }} {{ '{{{}}}'.format(n) }}", "}} {5}"],
  ])("%s", (source, expected) => expect(renderText(source, scope)).toBe(expected));

  test.each(["{% set _ = users.append(1) %}", "{% set page.x = 1 %}", "{% set p = [page] %}{% do p[0].update(x=1) %}"])(
    "%s cannot change the scope",
    (source) => {
      expect(errorOf(() => render(source, scope)).message).toContain("that the template made");
    },
  );
});

describe("conditions", () => {
  test.each([true, "n > 3", "{{ n and zip }}", "{% if n %}yes{% endif %}", "users"])("%j holds", (condition) =>
    expect(holds(condition, scope)).toBe(true),
  );
  test.each([
    false,
    "",
    "missing",
    "{{ ' False ' }}",
    "{{ 'off' }}",
    "{{ {} }}",
    "{{ n - 5 }}",
    "{% if 0 %}x{% endif %}",
  ])("%j does not", (condition) => expect(holds(condition, scope)).toBe(false));
});

describe("what the host controls", () => {
  test("strict rendering names what is undefined, unless the author allowed for it", () => {
    const strict = (source: string) => renderText(source, scope, { strict: true });
    expect(errorOf(() => strict("a/{{ page.tenant.id | lower }}")).message).toBe(
      "`page.tenant.id` is undefined (line 1, column 6).",
    );
    for (const source of [
      "{{ [] | first }}",
      "{% if x %}{% endif %}",
      "{{ x | default(y) }}",
      "{{ x ~ 'a' }}",
      "{{ y if n }}",
    ]) {
      expect(errorOf(() => strict(source)).message).toContain("is undefined");
    }
    expect(strict("{{ x.y | default(z) | default('d') }}{{ x is defined }}{{ 'a' if not n }}")).toBe("dFalse");
  });

  test("below a strict root a missing key is an error, even with a default", () => {
    const run = (source: string) =>
      render(source, { keychain: { "api-key": { token: "t" } } }, { strictRoots: ["keychain"] });
    expect(run("{{ keychain.api-key.token }}{{ keychain['api-key'].get('port', 1) }}{{ other.key }}")).toBe("t1");
    expect(errorOf(() => run("{{ keychain.api-key.tokn | default('') }}"))).toMatchObject({
      code: "field_not_found",
      message: expect.stringContaining('`keychain["api-key"].tokn`'),
    });
  });

  test("a hook answers for missing keys, and errors of the host pass unchanged", () => {
    const refusal = new KeywardError("forbidden", "No.");
    const refuse = () => {
      throw refusal;
    };
    const view = { a: 1, [missingKey]: (key: string) => (key === "result" ? 2 : refuse()) };
    expect(render("{{ view.a + view.result }}", { view })).toBe(3);
    expect(errorOf(() => render("{{ view.b is defined }}", { view }))).toBe(refusal);
    expect(errorOf(() => render("{{ f() }}", {}, { functions: { f: refuse } }))).toBe(refusal);
    expect(render("{{ f(1, [x]) }}", {}, { functions: { f: (...args: any[]) => args } })).toEqual([1, [null]]);
  });
});

describe("needs", () => {
  test("lists paths as far as they are constant, and calls of the host", () => {
    const needs = needsOf({
      "{{ key }}": ["{{ keychain['a-b'].x ~ rows[i].y ~ keychain.get('c') }}", "{{ token('t', n) ~ range(3) }}"],
    });
    expect(needs.paths).toEqual([["key"], ["keychain", "a-b", "x"], ["rows"], ["i"], ["keychain", "c"], ["n"]]);
    expect(needs.calls).toEqual([{ name: "token", args: ["t", undefined] }]);
    expect(needsOfCondition("a.b > 1").paths).toEqual([["a", "b"]]);
    expect(needsOfExpression("rows | first").paths).toEqual([["rows"]]);
  });

  test("leaves out the template's own names, unless they may be unbound", () => {
    const source = `{% set a = a %}{% for x in xs %}{{ a }}{{ x }}{{ loop.index }}{% endfor %}{{ x }}
      {% if t %}{% set both = 1 %}{% set one = 1 %}{% else %}{% set both = 2 %}{% endif %}{{ both }}{{ one }}`;
    expect(needsOf(source).paths.flat()).toEqual(["a", "xs", "x", "t", "one"]);
  });

  test.each([
    ["a\n {{ x | lenght }}", "Unknown filter `lenght` (line 2, column 9).", "`length`"],
    ["{{ x is defind }}", "Unknown test `defind` (line 1, column 9).", "`defined`"],
    ["{{ x", "This `{{` is never closed (line 1, column 1).", "raw"],
    ["echo ${#list[@]}", "This `{#` is never closed (line 1, column 7).", "raw"],
    ["{% if x %}", "This `if` is never closed (line 1, column 1).", "endif"],
    ["{% if x %}{% endfor %}", "Unexpected tag `endfor` (line 1, column 11).", "endif"],
    ["{{ a && b }}", "Unexpected character `&` (line 1, column 6).", "`and`"],
    ["{{ f({{ x }}) }}", "Tags cannot be nested (line 1, column 7).", "without braces"],
    ["{{ 1 + }}", "Expected an expression, but found `}}` (line 1, column 8).", "docs/templates.md"],
  ])("refuses %j", (source, message, hint) => {
    expect(errorOf(() => needsOf(source))).toMatchObject({
      code: "invalid_template",
      message,
      hint: expect.stringContaining(hint),
    });
  });
});
